"""Runs a fixture in a scratch copy of the project, and reads back what the run recorded."""
