"""Gives every run the same clock, random numbers and data."""
