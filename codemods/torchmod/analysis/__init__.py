"""What the code means: names, classes, values and where they live."""
