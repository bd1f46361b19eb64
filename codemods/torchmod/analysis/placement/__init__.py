"""Which tensors are on the CPU and which on the GPU, and how to get them to one device."""
