"""Rules for what PyTorch and Lightning no longer accept."""
