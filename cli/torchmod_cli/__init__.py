"""The torchmod command line."""
