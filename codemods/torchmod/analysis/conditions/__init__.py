"""Under which conditions, and in what order, the parts of a program run."""
