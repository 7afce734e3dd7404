"""Folds, as rules for the rows of one store.

A fold is a range of the hash of the row, or of its group. With times, a fold validates on a
stretch of them and trains on all that is earlier. With both, it does both, so that it validates
on later rows of groups that it has never seen.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ootrain.errors import OotrainError, UsageError
from ootrain.options import FoldOptions
from ootrain.runtime import Runtime
from ootrain.slab import Slab
from ootrain.train.passes import reader_of_roles
from ootrain.train.request import Request
from ootrain.train.rows import HOLDOUT_SALT, RowRule, hashed

_SAMPLED_TIMES = 2**17
_FEW_GROUPS_A_FOLD = 20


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
        cuts = _hash_cuts(request, every_row, count, runtime)
        rules = [replace(every_row, holdout_from=low, holdout=high) for low, high in pairwise(cuts)]
    if "time" in heeded:
        starts = _time_starts(request, every_row, count, runtime)
        rules = [
            replace(rule, valid_from=start, valid_until=end)
            for rule, start, end in zip(rules, starts, [*starts[1:], None], strict=True)
        ]
    return rules


def _visit_roles(request: Request, visit: Callable[[int, Slab], None], runtime: Runtime) -> None:
    reader = reader_of_roles(request.store, runtime)
    reader.visit(reader.schema, visit)


def _hash_cuts(request: Request, rule: RowRule, count: int, runtime: Runtime) -> list[float]:
    """Even ranges of the hash. Few groups could leave one empty, so those are dealt by number."""
    found: set[float] = set()

    def collect(index: int, slab: Slab) -> None:
        if len(found) <= _FEW_GROUPS_A_FOLD * count:
            rows = rule.apply(slab)
            found.update(
                np.unique(hashed(slab, HOLDOUT_SALT)[rows.indices(rows.training)]).tolist()
            )

    if group := request.schema.roles.get("group"):
        _visit_roles(request, collect, runtime)
    if not group or len(found) > _FEW_GROUPS_A_FOLD * count:
        return [fold / count for fold in range(count + 1)]
    if len(found) < count:
        raise OotrainError(
            f"{count} folds need {count} groups, and the column {group.name!r} has {len(found)}. "
            "Lower --folds."
        )
    hashes = sorted(found)
    return [0.0, *(hashes[fold * len(hashes) // count] for fold in range(1, count)), 1.0]


def _time_starts(request: Request, rule: RowRule, count: int, runtime: Runtime) -> list[int]:
    """Where each of `count + 1` stretches but the first starts. They have about equal rows."""
    step, parts = request.store.rows // _SAMPLED_TIMES | 1, []

    def sample(index: int, slab: Slab) -> None:
        rows = rule.apply(slab)
        parts.append(slab.roles["time"][rows.indices(rows.training)[::step]])

    _visit_roles(request, sample, runtime)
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
        f"{request.schema.roles['time'].name!r} has {len(candidates)}. Lower --folds."
    )
