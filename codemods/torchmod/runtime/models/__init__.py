"""Builds and exercises a project's own modules, with no script. See docs/models.md."""
