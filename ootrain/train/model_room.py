"""The memory for the model itself, which grows as it is trained."""

from collections.abc import Callable, Iterable

from ootrain.budget import Budget
from ootrain.model.model import Model
from ootrain.model.tree import Tree

_TREE_BYTES, _LEAF_BYTES = 1000, 70
# A run may ask for far more iterations than early stopping will let it have, so room is set aside
# this much at a time.
STEP_BYTES = 2**26


def tree_bytes(trees: Iterable[Tree]) -> int:
    return sum(_TREE_BYTES + _LEAF_BYTES * len(tree.leaves) for tree in trees)


def room_for(trees: int, leaves: int) -> int:
    return min(trees * (_TREE_BYTES + _LEAF_BYTES * leaves), STEP_BYTES)


class ModelRoom:
    """Keeps a model within what the budget has given it, which starts as `size_bytes`."""

    def __init__(self, model: Model, size_bytes: int, leaves: int, budget: Budget) -> None:
        self._model, self._leaves, self._budget = model, leaves, budget
        self._left_bytes, self._counted = size_bytes, 0

    def keep_ahead(self, trees_to_come: int, give_up_rows: Callable[[], None]) -> None:
        """Once the room is used up, take more, if need be from rows that are held in memory."""
        trees, budget = self._model.trees, self._budget
        self._left_bytes -= tree_bytes(trees[self._counted :])
        self._counted = len(trees)
        if self._left_bytes >= 0:
            return
        more_bytes = room_for(trees_to_come, self._leaves) - self._left_bytes
        if more_bytes > budget.free_bytes:
            give_up_rows()
        budget.require(more_bytes, f"add to the {len(trees):,} trees in the checkpoint")
        budget.take(more_bytes)
        self._left_bytes += more_bytes
