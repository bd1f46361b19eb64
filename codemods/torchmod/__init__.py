"""Rewrite legacy PyTorch code to run on any device, and verify each rewrite."""
