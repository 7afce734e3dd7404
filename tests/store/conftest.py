import pytest

from ootrain.store import layout


@pytest.fixture(autouse=True)
def small_slabs(monkeypatch):
    """Slabs of 4,096 rows and shards of two features, so that tiny stores have many of both."""
    monkeypatch.setattr(layout, "LARGEST_SLAB_ROWS", 4096)
    monkeypatch.setattr(layout, "SHARD_BYTES", 2 * 4096)
