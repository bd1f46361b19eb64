"""How a program chooses its device, and the name that a fix can use for it."""
