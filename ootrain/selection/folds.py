"""Folds, as rules for the rows of one store.

A fold is a range of the hash of the row, or of its group. With times, a fold validates on a
stretch of them and trains on all that is earlier. With both, it does both, so that it validates
on later rows of groups that it has never seen.
"""

from dataclasses import replace

import numpy as np

from ootrain.errors import OotrainError, UsageError
from ootrain.options import FoldOptions
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.slab import Slab
from ootrain.train.passes import Reader, worker_bytes
from ootrain.train.rows import RowRule
from ootrain.train.setup import Request

_SAMPLED_TIMES = 2**17


def fold_rules(request: Request, options: FoldOptions, runtime: Runtime) -> list[RowRule]:
    roles, count = request.schema.roles.keys() & {"group", "time"}, options.folds
    if options.fold_by and options.fold_by not in roles:
        raise UsageError(
            f"--fold-by {options.fold_by} needs a store made with --{options.fold_by}."
        )
    heeded = {options.fold_by} if options.fold_by else roles
    every_row = replace(request.rule, holdout=None)
    rules = [every_row] * count
    if heeded != {"time"}:
        rules = [
            replace(every_row, holdout_from=fold / count, holdout=(fold + 1) / count)
            for fold in range(count)
        ]
    if "time" in heeded:
        starts = _time_starts(request, every_row, count, runtime)
        rules = [
            replace(rule, valid_from=start, valid_until=end)
            for rule, start, end in zip(rules, starts, [*starts[1:], None], strict=True)
        ]
    return rules


def _time_starts(request: Request, rule: RowRule, count: int, runtime: Runtime) -> list[int]:
    """Where each of `count + 1` stretches but the first starts. They have about equal rows."""
    store, schema, parts = request.store, Schema((), request.schema.roles), []
    step = store.rows // _SAMPLED_TIMES | 1

    def sample(index: int, slab: Slab) -> None:
        rows = rule.apply(slab)
        parts.append(slab.roles["time"][rows.indices(rows.training)[::step]])

    runtime.budget.require(worker_bytes(schema, store.slab_rows, 1), "read this store")
    Reader(store, schema, runtime, 1).visit(schema, sample)
    times = np.sort(np.concatenate(parts))
    for candidates in (times, np.unique(times)):  # a few times may have most of the rows
        starts = (
            candidates[np.arange(count + 1) * len(candidates) // (count + 1)]
            if len(times)
            else times
        )
        if len(set(starts.tolist())) > count:
            return starts[1:].tolist()
    raise OotrainError(
        f"{count} forward-only folds need {count + 1} different times, and the column "
        f"{schema.roles['time'].name!r} has {len(candidates)}. Lower --folds."
    )
