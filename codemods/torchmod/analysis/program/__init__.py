"""A project's files, their imports and their scopes."""
