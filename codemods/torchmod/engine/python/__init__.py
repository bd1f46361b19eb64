"""What the engine needs of Python: running its rules, and writing their fixes."""
