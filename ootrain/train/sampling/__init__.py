"""Samples of a tall store: how large, from which slabs, and with what chances."""
