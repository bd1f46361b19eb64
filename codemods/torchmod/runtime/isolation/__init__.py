"""Keeps a run's writes away from the user's files."""
