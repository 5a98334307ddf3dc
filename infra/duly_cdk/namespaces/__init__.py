"""A namespace that a stack declares, with its role and what is declared in it."""
