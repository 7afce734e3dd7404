"""Scoring tables or a store with a model, as a stream: predictions and metrics."""
