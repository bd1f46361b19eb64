"""Graph algorithms that know nothing of Python or torch."""
