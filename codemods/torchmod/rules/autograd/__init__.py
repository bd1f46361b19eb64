"""Rules for the autograd of PyTorch 0.3 and earlier."""
