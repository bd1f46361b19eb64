"""The abstract interpreter: runs the program on `Value`s until nothing changes, and records evidence."""
