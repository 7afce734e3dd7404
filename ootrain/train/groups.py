"""Keeps groups whole across a split by time."""

from dataclasses import replace

import numpy as np

from ootrain.runtime import Runtime
from ootrain.slab import Slab
from ootrain.store.reader import Store
from ootrain.train.passes import reader_of_roles
from ootrain.train.rows import GroupSet, RowRule

# Past this share of the training rows, groups are long-lived, as customers are. Leaving their past
# out would leave little to learn from.
_LARGEST_DROPPED_SHARE = 0.25


def with_whole_groups(rule: RowRule, store: Store, runtime: Runtime) -> RowRule:
    """The rule, without the training rows of groups that go on into the validation rows."""
    by_time_alone = rule.valid_from is not None and rule.holdout is None
    if "group" not in store.schema.roles or not by_time_alone or rule.later_groups:
        return rule
    later = GroupSet(store.rows)
    runtime.budget.take(later.size_bytes)
    reader, counts = reader_of_roles(store, runtime), np.zeros(2, int)

    def collect(index: int, slab: Slab) -> None:
        rows = rule.apply(slab)
        later.add(slab.roles["group"][rows.indices(rows.validation)])

    def count(index: int, slab: Slab) -> None:
        rows = rule.apply(slab)
        divided = later.holds(slab.roles["group"][rows.indices(rows.training)])
        counts[:] += np.count_nonzero(divided), len(divided)

    reader.visit(reader.schema, collect)
    reader.visit(reader.schema, count)
    (divided, rows), name = counts.tolist(), store.schema.roles["group"].name
    fact = f"{divided:,} of the {rows:,} earlier rows share their {name!r} with a validation row"
    if divided > _LARGEST_DROPPED_SHARE * rows:
        runtime.progress.warn(
            f"{fact}. That is too many to leave out, so those groups are on both sides of the "
            "split. To validate on unseen groups, use --holdout, or cv without --fold-by time."
        )
        return rule
    if divided:
        runtime.progress.note(f"{fact}, and are left out.")
    return replace(rule, later_groups=later)
