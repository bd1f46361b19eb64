"""Rules for `--target accelerator`: what else must change for a program to run on any GPU."""
