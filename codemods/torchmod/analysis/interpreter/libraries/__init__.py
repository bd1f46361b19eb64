"""What torch, numpy, pandas, argparse and the standard library do with the values that they are given.

Every module here is imported by `dispatch`, and says what it knows through the decorators of `registry`.
"""
