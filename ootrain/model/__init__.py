"""Trained models: their trees, their file, and how they score rows."""
