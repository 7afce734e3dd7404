"""How the raw score moves with one feature: its partial dependence, from the trees alone."""

from collections.abc import Sequence

import numpy as np

from ootrain.model.model import Model
from ootrain.model.nodes import Nodes


def feature_effects(
    model: Model, features: Sequence[int], outputs: Sequence[int]
) -> list[np.ndarray]:
    """For each feature, `[output, code]`: the mean raw score with that code, less the mean of all.

    Splits on other features are averaged by their training rows.
    """
    code_counts = [model.schema.features[feature].code_count for feature in features]
    effects = [np.zeros((len(outputs), count)) for count in code_counts]
    for place, output in enumerate(outputs):
        for tree in model.trees[output :: model.objective.outputs]:
            averager = _Averager(Nodes(tree))
            for feature, effect in zip(features, effects, strict=True):
                if feature in tree.splits["feature"]:
                    effect[place] += averager.effect(feature, effect.shape[1])
    return effects


class _Averager:
    def __init__(self, nodes: Nodes) -> None:
        self._values = nodes.tree.leaves["value"] - nodes.mean_value()
        rows = nodes.side_sums(nodes.leaf_rows)
        right_shares = (rows[:, 1] / rows.sum(axis=1)).tolist()
        places = nodes.tree.splits[["leaf", "feature"]].tolist()
        self._splits = list(zip(places, right_shares, nodes.left_codes(), strict=True))

    def effect(self, wanted: int, code_count: int) -> np.ndarray:
        """Undo the splits from the last. A leaf holds a number, or one for each code."""
        values = self._values.tolist()
        for (leaf, feature), right_share, left_codes in reversed(self._splits):
            left, right = values[leaf], values.pop()
            if feature == wanted:
                goes_left = np.zeros(code_count, bool)
                goes_left[left_codes] = True
                values[leaf] = np.where(goes_left, left, right)
            else:
                values[leaf] = left + right_share * (right - left)
        return values[0]
