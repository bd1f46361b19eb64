"""What torch, numpy, pandas and argparse do with the values that they are given."""
