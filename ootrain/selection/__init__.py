"""Choosing among settings by training many times on one store: `cv` and `tune`."""
