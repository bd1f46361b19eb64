"""Runs a distributed program on this machine alone: starts its ranks, brings them together, and ends them."""
