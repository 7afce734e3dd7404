"""Which rows of a store are for training, and which for validation."""

from dataclasses import dataclass

import numpy as np

from ootrain.kernels.draws import hash_fractions
from ootrain.objectives.base import Objective
from ootrain.slab import Slab

# Fixed, so that neither `--seed` nor an append moves a row into or out of the holdout.
_HOLDOUT_SALT = 0x5EED


@dataclass(frozen=True)
class Rows:
    """A slab's targets, and masks of its rows. A mask of None takes every row."""

    targets: np.ndarray
    weights: np.ndarray | None
    training: np.ndarray | None
    validation: np.ndarray | None

    def indices(self, mask: np.ndarray | None) -> np.ndarray:
        return np.arange(len(self.targets)) if mask is None else np.flatnonzero(mask)


@dataclass(frozen=True)
class RowRule:
    """Rows with no label or no weight are used for nothing. Times are in the store's unit."""

    objective: Objective
    holdout: float | None = None
    train_from: int | None = None
    valid_from: int | None = None
    # For folds: the hashes held out start here, and the validation times end here.
    holdout_from: float = 0.0
    valid_until: int | None = None

    @property
    def holds_out(self) -> bool:
        return self.holdout is not None or self.valid_from is not None

    def apply(self, slab: Slab) -> Rows:
        """Without a holdout, the validation mask is the training mask: all usable rows."""
        values = {role: column[: slab.rows] for role, column in slab.roles.items()}
        targets = self.objective.targets(values["label"], slab.schema.roles["label"])
        usable = ~np.isnan(targets)
        if "weight" in values:
            usable &= values["weight"] > 0
        if self.train_from is not None:
            usable &= values["time"] >= self.train_from
        training = validation = usable
        if self.holdout is not None:
            fractions = hashed(slab, _HOLDOUT_SALT)
            held = (fractions >= self.holdout_from) & (fractions < self.holdout)
            training, validation = training & ~held, validation & held
        if self.valid_from is not None:
            later = values["time"] >= self.valid_from
            training, validation = training & ~later, validation & later
        if self.valid_until is not None:
            validation = validation & (values["time"] < self.valid_until)
        masks = (None if mask.all() else mask for mask in (training, validation))
        return Rows(targets, values.get("weight"), *masks)


def hashed(slab: Slab, salt: int) -> np.ndarray:
    """A number from 0 to 1 for each row, which the rows of a group share."""
    first, fractions = slab.first_row, np.empty(slab.rows)
    if "group" in slab.roles:
        keys = slab.roles["group"][: slab.rows]
    else:
        keys = np.arange(first, first + slab.rows, dtype=np.uint64)
    hash_fractions(keys, salt, fractions)
    return fractions
