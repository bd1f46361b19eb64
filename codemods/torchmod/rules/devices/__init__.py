"""Rules for code that needs a GPU, or that leaves a tensor on the CPU."""
