"""Follows the user's code into the modules, threads and processes that it starts."""
