"""What every part of the emulator shares: its state, device tags, errors and private torch names."""
