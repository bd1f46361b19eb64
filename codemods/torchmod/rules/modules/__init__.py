"""Rules for layers and tensors that their module does not know of."""
