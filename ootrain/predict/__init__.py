"""Scoring tables or a store with a model, as a stream: predictions and metrics."""

import ootrain.tables  # noqa: F401 (it sets up Arrow's allocator, so it must load before Arrow)
