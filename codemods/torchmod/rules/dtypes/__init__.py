"""Rules for tensors of the wrong dtype."""
