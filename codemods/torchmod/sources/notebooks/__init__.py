"""Jupyter notebooks, read as one text and written back cell by cell."""
