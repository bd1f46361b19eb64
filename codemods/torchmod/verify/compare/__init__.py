"""Compares two runs, and decides which differences count."""
