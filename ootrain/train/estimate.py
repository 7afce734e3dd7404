"""The scratch space, memory and time that training will take, before any of it is done."""

import copy
import math
import time
from dataclasses import dataclass, replace

import numpy as np

from ootrain.model.scorer import SMALL_TREE_LEAVES
from ootrain.objectives.base import Objective
from ootrain.objectives.classes import MOST_CLASSES, Binary, Multiclass
from ootrain.objectives.numbers import Regression
from ootrain.options import LearnerOptions, ValidationOptions
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.train import forest, ranking
from ootrain.train.choices import kind_for, suited_to
from ootrain.train.growing.lists import most_list_bytes
from ootrain.train.growing.workset import Workset
from ootrain.train.linear.fit import allot_for_linear
from ootrain.train.outline import Outline, allot_for_trees
from ootrain.train.sampling import sampler, sizing
from ootrain.train.sampling.portions import share_for
from ootrain.train.spill import Rehearsal

# Nanoseconds of one core, on a machine whose `_probe_nanoseconds` is the last of them.
_UPDATE, _BUILT_ROW, _SPLIT_ROW, _GRADIENT_ROW, _SEARCHED_BIN = 0.45, 8.0, 2.0, 7.0, 2.0
_READ_BYTE, _PACKED_BYTE, _DRAWN_ROW, _APPLIED_LEVEL, _APPLIED_LEAF = 0.8, 2.5, 25.0, 0.8, 0.035
_LINEAR_ROW, _LINEAR_UPDATE = 20.0, 2.0
_PROBE = 1.2
# The share of a level's rows that are in the smaller children.
_SMALLER_SHARE = 0.33
_SPILLED_SLOWDOWN, _HIGHEST_OF_MEAN_CHANCE = 1.5, 5
_START_SECONDS = 1.0
# L-BFGS stops when the loss does, which is seldom as late as `--num-iterations`.
_USUAL_LINEAR_STEPS = 30


@dataclass(frozen=True)
class TrainingEstimate:
    scratch_bytes: int
    memory_bytes: int
    seconds: float


def likely_objective(
    schema: Schema, label_values: int | None, learner: LearnerOptions
) -> Objective:
    """One with as many outputs as training will have. `label_values` is None for very many."""
    if "label" not in schema.roles:
        return Regression()
    kind = kind_for(schema.roles["label"], label_values, learner)
    classes = 2 if kind is Binary else min(max(label_values or MOST_CLASSES, 2), MOST_CLASSES)
    names = tuple(map(str, range(classes)))
    objective = kind(names) if issubclass(kind, Binary | Multiclass) else kind()
    return suited_to(learner.learner, objective, schema)


def reserve_training(outline: Outline, runtime: Runtime) -> None:
    """Take from the budget what training would, apart from its rows, or refuse the limit."""
    allot = allot_for_linear if outline.learner.learner == "linear" else allot_for_trees
    allot(outline, runtime)


def estimate_training(
    outline: Outline, validation: ValidationOptions, runtime: Runtime
) -> TrainingEstimate:
    runtime = replace(runtime, budget=copy.copy(runtime.budget))
    held_rows = round(outline.rows * (validation.holdout or 0))
    of_learner = _of_linear if outline.learner.learner == "linear" else _of_trees
    scratch_bytes, memory_bytes, nanoseconds = of_learner(outline, held_rows, runtime)
    if validation != ValidationOptions():
        memory_bytes = runtime.budget.limit_bytes
    seconds = _START_SECONDS + nanoseconds / 1e9 * _probe_nanoseconds() / _PROBE
    return TrainingEstimate(scratch_bytes, memory_bytes, seconds)


def _with_held_scores(outline: Outline, held_rows: int, runtime: Runtime) -> Rehearsal:
    arena = Rehearsal(runtime.budget)
    arena.allocate((outline.objective.outputs * held_rows,), np.float64, 0.1)
    return arena


def _of_linear(outline: Outline, held_rows: int, runtime: Runtime) -> tuple[int, int, float]:
    readers = min(allot_for_linear(outline, runtime), -(-outline.rows // outline.slab_rows))
    arena, features = _with_held_scores(outline, held_rows, runtime), len(outline.schema.features)
    of_row = features * _READ_BYTE
    of_row += outline.objective.outputs * (_LINEAR_ROW + features * _LINEAR_UPDATE)
    passes = 2 + min(outline.learner.num_iterations, _USUAL_LINEAR_STEPS)
    return arena.spilled_bytes, arena.budget.taken_bytes, passes * outline.rows * of_row / readers


def _of_trees(outline: Outline, held_rows: int, runtime: Runtime) -> tuple[int, int, float]:
    """Memory is what all the rows would take, since a sample may have to grow to that."""
    learner, layout, outputs = outline.learner, outline.layout, outline.objective.outputs
    allotment, shape = allot_for_trees(outline, runtime)
    rows, ranks = max(outline.rows - held_rows, 1), outline.objective.task == "rank"
    everything, likely = (_with_held_scores(outline, held_rows, runtime) for _ in range(2))
    if ranks or learner.learner == "forest":  # whose samples are of a fixed size
        drawn = (ranking if ranks else forest).sample_rows(learner, rows)
        sample_rows, likely = drawn if drawn < rows else None, everything
        Workset(layout, replace(shape, sampled=drawn < rows), drawn, everything, 0)
        most_rows = drawn
        ranking.allocate_queries(everything, drawn * ranks)
        everything.allocate((drawn * ranks,), np.uint64)  # the groups, while they load
    else:
        sample_rows, most_rows = sizing.likely_rows(learner, rows, layout.categorical_share), rows
        Workset(layout, replace(shape, sampled=False), rows, everything, 0)
        if sample_rows:
            sampler.rehearse(likely, layout, shape, outputs * outline.rows, sample_rows)
        else:
            likely = everything
    memory_bytes = max(everything.budget.taken_bytes, likely.budget.taken_bytes)
    memory_bytes += most_list_bytes(layout, most_rows)
    if everything.spilled_bytes or memory_bytes > runtime.budget.limit_bytes:
        memory_bytes = runtime.budget.limit_bytes
    spills = likely.spilled_bytes > 8 * outputs * outline.rows + 4096
    nanoseconds = _nanoseconds(outline, sample_rows, spills)
    return likely.spilled_bytes, memory_bytes, nanoseconds / allotment.workers


def _nanoseconds(outline: Outline, sample_rows: int | None, spills: bool) -> float:
    layout, learner, rows = outline.layout, outline.learner, outline.rows
    outputs = outline.objective.outputs
    grown_rows, trees = sample_rows or rows, learner.num_iterations * outputs
    leaves = max(2, min(learner.num_leaves, grown_rows // max(learner.min_data_in_leaf, 1)))
    levels = 1.1 * math.log2(leaves)
    built = (1 + _SMALLER_SHARE * levels) * (_BUILT_ROW + _UPDATE * len(layout.fields))
    tree = grown_rows * (built + _SPLIT_ROW * levels + _GRADIENT_ROW)
    tree = tree * (_SPILLED_SLOWDOWN if spills else 1) + 2 * leaves * layout.bins * _SEARCHED_BIN
    read = rows * layout.row_bytes * _READ_BYTE
    packed = grown_rows * layout.row_bytes * _PACKED_BYTE
    if not sample_rows:
        return trees * tree + read + packed
    passes = 2 + learner.num_iterations / sizing.next_round_iterations(learner, 100)
    if learner.learner == "forest":
        return trees * tree + passes * (read + packed)
    applied = _APPLIED_LEAF * leaves if leaves <= SMALL_TREE_LEAVES else _APPLIED_LEVEL * levels
    share = share_for(_HIGHEST_OF_MEAN_CHANCE * sample_rows / rows, -(-rows // outline.slab_rows))
    drawn = rows * outputs * _DRAWN_ROW
    return trees * (tree + rows * applied) + (1 + passes * share) * (read + drawn) + passes * packed


def _probe_nanoseconds() -> float:
    """The time for one update of a histogram by numpy, which needs no compiling."""
    codes = (np.arange(2**16) * 2654435761 >> 8) % 256
    weights, best = np.ones(len(codes)), math.inf
    for _ in range(20):
        started = time.perf_counter()
        np.bincount(codes, weights)
        best = min(best, time.perf_counter() - started)
    return best * 1e9 / len(codes)
