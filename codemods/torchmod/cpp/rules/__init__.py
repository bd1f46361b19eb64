"""One file per C++ rule. Files that start with `_` hold what the rules need."""
