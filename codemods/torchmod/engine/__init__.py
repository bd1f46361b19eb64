"""From files to findings and patches: runs the rules, and decides which fixes may be made together."""
