"""The advice that ends a verification."""
