"""Findings, patches and verdicts in each output format."""
