"""Stores made straight from codes, and training on them without the command line."""

from dataclasses import fields
from itertools import count

import numpy as np

from ootrain.budget import PROGRAM_BYTES, Budget
from ootrain.options import ColumnOptions, LearnerOptions, ValidationOptions
from ootrain.runtime import Runtime
from ootrain.schema import Column, Schema
from ootrain.slab import Slab
from ootrain.store.reader import open_store
from ootrain.store.writer import StoreWriter
from ootrain.train.trainer import train_model

_numbers = count()


def number(name, bins):
    return Column(name, edges=np.arange(1.5, bins))


def category(name, levels):
    return Column(name, "text", True, levels=tuple(map(str, range(levels))))


def write_store(folder, features, codes, **roles):
    path = folder / f"store{next(_numbers)}.zarr"
    schema, rows = Schema(tuple(features), {role: Column(role) for role in roles}), len(codes[0])
    with StoreWriter(path, "test") as writer:
        writer.begin(schema)
        slab = Slab(schema, writer.slab_rows)
        for index, first in enumerate(range(0, rows, writer.slab_rows)):
            slab.first_row, slab.rows = first, min(writer.slab_rows, rows - first)
            targets = [*slab.codes, *slab.roles.values()]
            for target, source in zip(targets, [*codes, *roles.values()], strict=True):
                target[: slab.rows] = source[first : first + slab.rows]
            writer.write(index, slab)
        writer.commit(schema, rows, {}, [], {"max_bin": 255, "max_categories": 10_000})
    return path


def random_table(rng, rows, features, blanks=0.05):
    """Codes for the features, and a signal with main effects and interactions."""
    codes = [rng.integers(1, feature.code_count, rows) for feature in features]
    effects = []
    for feature, column in zip(features, codes, strict=True):
        column[rng.random(rows) < blanks] = 0
        table = rng.normal(size=feature.code_count)
        smooth = np.sin(np.arange(feature.code_count) * 5 / feature.code_count + table[0])
        effects.append((table if feature.categorical else smooth)[column])
    signal = sum(effect / (1 + n) ** 0.5 for n, effect in enumerate(effects))
    return codes, signal + effects[0] * effects[-1]


def fit(
    path, *, threads=2, spare_mb=2000, valid=None, init=None, runtime=None, output=None, **options
):
    def group(kind):
        return kind(**{f.name: options.pop(f.name) for f in fields(kind) if f.name in options})

    groups = [group(kind) for kind in (ColumnOptions, LearnerOptions)]
    validation = ValidationOptions(valid=(str(valid),) if valid else (), **options)
    runtime = runtime or Runtime(Budget(PROGRAM_BYTES + spare_mb * 10**6), threads)
    output = output or path.with_name("model.json")
    with open_store(path) as store, open_store(valid or path) as other:
        return train_model(store, valid and other, *groups, validation, runtime, output, init)


def scores(model, path):
    with open_store(path) as store:
        slab, parts = Slab(store.schema, store.slab_rows), []
        scorer = model.scorer(store.schema)
        for index in range(store.slab_count):
            store.read(index, slab)
            parts.append(scorer.raw_scores(slab))
    return np.concatenate(parts, axis=1)[0]
