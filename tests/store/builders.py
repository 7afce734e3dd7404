"""Small stores made from arrays, without the converter."""

import numpy as np

from ootrain.schema import Column, Schema
from ootrain.slab import Slab
from ootrain.store.reader import open_store
from ootrain.store.writer import StoreWriter

SCHEMA = Schema(
    (
        Column("dense", edges=np.arange(254.0)),
        Column("../kind", "text", True, levels=tuple(map(str, range(300)))),
        Column("sparse", edges=np.arange(40.0)),
        Column("noise", edges=np.arange(254.0)),
        Column("few", edges=np.arange(3.0)),
    ),
    {"label": Column("y"), "time": Column("when", "timestamp")},
)


def make_columns(rows, schema=SCHEMA, seed=0):
    """Codes for each feature and values for each role, by name."""
    random = np.random.default_rng(seed)
    columns = {
        feature.name: random.integers(0, feature.code_count, rows).astype(feature.code_dtype)
        for feature in schema.features
    }
    if "sparse" in columns:
        columns["sparse"] *= random.random(rows) < 0.02
    labels = random.choice([0.0, 1.0, np.nan], rows)
    return columns | {"label": labels, "time": random.integers(-(2**62), 2**62, rows)}


def named(slab):
    return dict(zip(slab.schema.names, slab.codes, strict=True)) | slab.roles


def write_slabs(writer, columns, rows, schema=SCHEMA, stop=None):
    """Write on from the writer's first slab, up to `rows` rows or `stop` slabs."""
    writer.begin(schema)
    slab = Slab(schema, writer.slab_rows)
    kept = writer.read_tail(slab)
    for index in range(writer.first_slab, stop or -(-rows // writer.slab_rows)):
        start = index * writer.slab_rows
        slab.rows = min(writer.slab_rows, rows - start)
        for name, values in named(slab).items():
            values[kept : slab.rows] = columns[name][start + kept : start + slab.rows]
        writer.write(index, slab)
        kept = 0


def write_store(path, columns, rows=None, schema=SCHEMA, **modes):
    rows = len(columns["label"]) if rows is None else rows
    with StoreWriter(path, "job", **modes) as writer:
        writer.resume()
        write_slabs(writer, columns, rows, schema)
        writer.commit(schema, rows, {}, [])
    return path


def read_columns(store, schema=None):
    slab = Slab(schema or store.schema, store.slab_rows)
    parts = {name: [] for name in named(slab)}
    for index in range(store.slab_count):
        store.prefetch(index + 1, slab.schema)
        store.read(index, slab)
        for name, values in named(slab).items():
            parts[name].append(values[: slab.rows].copy())
    return {name: np.concatenate(values) for name, values in parts.items()}


def assert_holds(store, columns, rows):
    assert store.rows == rows
    for name, values in read_columns(store).items():
        np.testing.assert_array_equal(values, columns[name][:rows])


def assert_store_holds(path, columns, rows):
    with open_store(path) as store:
        assert_holds(store, columns, rows)
