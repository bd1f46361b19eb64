"""What the interpreter computes with: values, where they come from, and what it records of them."""
