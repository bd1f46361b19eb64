"""Records what a run computes and prints, so that two runs can be compared."""
