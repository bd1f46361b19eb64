"""Carries out fixes: composition, imports, the device name and safety checks."""
