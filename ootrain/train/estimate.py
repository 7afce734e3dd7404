"""The scratch space, memory and time that boosting will take, before any of it is done."""

import copy
import math
import time
from dataclasses import dataclass, replace

import numpy as np

from ootrain.options import ColumnOptions, LearnerOptions, ValidationOptions
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.store.layout import choose_slab_rows
from ootrain.train import sampler, sizing
from ootrain.train.choices import choose_schema
from ootrain.train.coarsen import choose_coding
from ootrain.train.layout import Layout
from ootrain.train.resources import allot
from ootrain.train.setup import needs_of
from ootrain.train.spill import Rehearsal
from ootrain.train.workset import Workset

# Nanoseconds of one core, on a machine whose `_probe_nanoseconds` is the last of them.
_UPDATE, _BUILT_ROW, _SPLIT_ROW, _GRADIENT_ROW, _SEARCHED_BIN = 0.45, 8.0, 2.0, 7.0, 2.0
_READ_BYTE, _PACKED_BYTE, _DRAWN_ROW, _APPLIED_LEVEL = 0.5, 2.0, 12.0, 0.8
_PROBE = 1.2
# The share of a level's rows that are in the smaller children.
_SMALLER_SHARE = 0.33
_SPILLED_SLOWDOWN = 1.5
_START_SECONDS = 1.0


@dataclass(frozen=True)
class TrainingEstimate:
    scratch_bytes: int
    memory_bytes: int
    seconds: float


def estimate_training(
    schema: Schema,
    rows: int,
    columns: ColumnOptions,
    learner: LearnerOptions,
    validation: ValidationOptions,
    runtime: Runtime,
) -> TrainingEstimate:
    """Memory is what all the rows would take, since a sample may have to grow to that."""
    slab_rows, schema = choose_slab_rows(schema), choose_schema(schema, columns)
    label = schema.roles.get("label")
    outputs = len(label.levels) if label and len(label.levels) > 2 else 1
    layout = Layout([choose_coding(feature, None, columns.max_bin) for feature in schema.features])
    needs, shape = needs_of(schema, slab_rows, rows, layout, learner, outputs)
    runtime = replace(runtime, budget=copy.copy(runtime.budget))
    workers = allot(needs, -(-rows // slab_rows), runtime).workers

    held_rows = round(rows * (validation.holdout or 0))
    training_rows = max(rows - held_rows, 1)
    categorical_share = float(layout.fields["categorical"].mean())
    sample_rows = sizing.likely_rows(learner, training_rows, categorical_share)
    everything, likely = Rehearsal(runtime.budget), Rehearsal(runtime.budget)
    for arena in everything, likely:
        arena.allocate((outputs * held_rows,), np.float64, 0.1)
    Workset(layout, replace(shape, sampled=False), training_rows, everything, 0)
    if sample_rows:
        sampler.rehearse(likely, layout, shape, outputs * rows, sample_rows)
    else:
        likely = everything
    memory_bytes = max(everything.budget.taken_bytes, likely.budget.taken_bytes)
    if everything.spilled_bytes or validation != ValidationOptions():
        memory_bytes = runtime.budget.limit_bytes

    spills = likely.spilled_bytes > 8 * outputs * rows + 4096
    nanoseconds = _nanoseconds(layout, learner, outputs, rows, sample_rows, spills)
    seconds = _START_SECONDS + nanoseconds / 1e9 / workers * _probe_nanoseconds() / _PROBE
    return TrainingEstimate(likely.spilled_bytes, memory_bytes, seconds)


def _nanoseconds(
    layout: Layout,
    learner: LearnerOptions,
    outputs: int,
    rows: int,
    sample_rows: int | None,
    spills: bool,
) -> float:
    grown_rows, trees = sample_rows or rows, learner.num_iterations * outputs
    leaves = max(2, min(learner.num_leaves, grown_rows // max(learner.min_data_in_leaf, 1)))
    levels = 1.1 * math.log2(leaves)
    built = (1 + _SMALLER_SHARE * levels) * (_BUILT_ROW + _UPDATE * len(layout.fields))
    tree = grown_rows * (built + _SPLIT_ROW * levels + _GRADIENT_ROW)
    tree = tree * (_SPILLED_SLOWDOWN if spills else 1) + 2 * leaves * layout.bins * _SEARCHED_BIN
    one_pass = layout.row_bytes * (rows * _READ_BYTE + grown_rows * _PACKED_BYTE)
    if not sample_rows:
        return trees * tree + one_pass
    passes = 2 + learner.num_iterations / sizing.next_round_iterations(learner, 100)
    applied = rows * _APPLIED_LEVEL * levels
    return trees * (tree + applied) + passes * (one_pass + rows * outputs * _DRAWN_ROW)


def _probe_nanoseconds() -> float:
    """The time for one update of a histogram by numpy, which needs no compiling."""
    codes = (np.arange(2**16) * 2654435761 >> 8) % 256
    weights, best = np.ones(len(codes)), math.inf
    for _ in range(20):
        started = time.perf_counter()
        np.bincount(codes, weights)
        best = min(best, time.perf_counter() - started)
    return best * 1e9 / len(codes)
