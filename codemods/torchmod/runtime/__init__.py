"""Runs inside the interpreter of the code under test: stdlib, torch and relative imports only."""
