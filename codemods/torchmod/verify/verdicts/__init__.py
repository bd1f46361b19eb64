"""From compared runs to a verdict for each rewrite, and the patch that may be written."""
