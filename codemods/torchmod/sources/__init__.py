"""Bytes in, bytes out: discovery, decoding, masking and atomic writes."""
