"""Which rows of a store are for training, and which for validation."""

from dataclasses import dataclass, field

import numpy as np

from ootrain.kernels.draws import hash_fractions
from ootrain.objectives.base import Objective
from ootrain.slab import Slab

# Fixed, so that neither `--seed` nor an append moves a row into or out of the holdout.
HOLDOUT_SALT = 0x5EED
_SET_SALT, _MOST_SET_BYTES = 0x5E7, 2**24
_THREE_BITS = np.array([byte for byte in range(256) if byte.bit_count() == 3], np.uint8)


@dataclass(frozen=True)
class Rows:
    """A slab's targets, and masks of its rows. A mask of None takes every row."""

    targets: np.ndarray
    weights: np.ndarray | None
    training: np.ndarray | None
    validation: np.ndarray | None

    def indices(self, mask: np.ndarray | None) -> np.ndarray:
        return np.arange(len(self.targets)) if mask is None else np.flatnonzero(mask)


class GroupSet:
    """Hashes of groups, in bounded memory. It may seem to hold a few that it was never given."""

    def __init__(self, most: int) -> None:
        self.size_bytes = min(1 << (4 * most).bit_length(), _MOST_SET_BYTES)
        self._bytes = np.zeros(self.size_bytes, np.uint8)

    def add(self, groups: np.ndarray) -> None:
        np.bitwise_or.at(self._bytes, *self._places(groups))

    def holds(self, groups: np.ndarray) -> np.ndarray:
        places, bits = self._places(groups)
        return self._bytes[places] & bits == bits

    def _places(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each group has three bits of one byte."""
        hash_fractions(groups, _SET_SALT, fractions := np.empty(len(groups)))
        places = (fractions * self.size_bytes).astype(np.intp)
        hash_fractions(groups, _SET_SALT + 1, fractions)
        return places, _THREE_BITS[(fractions * len(_THREE_BITS)).astype(np.intp)]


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
    # Groups that are not trained on. They follow from the rest, so they are no part of a job's key.
    later_groups: GroupSet | None = field(default=None, repr=False)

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
            fractions = hashed(slab, HOLDOUT_SALT)
            held = (fractions >= self.holdout_from) & (fractions < self.holdout)
            training, validation = training & ~held, validation & held
        if self.valid_from is not None:
            later = values["time"] >= self.valid_from
            training, validation = training & ~later, validation & later
        if self.valid_until is not None:
            validation = validation & (values["time"] < self.valid_until)
        if self.later_groups:
            training = training & ~self.later_groups.holds(values["group"])
        masks = (None if mask.all() else mask for mask in (training, validation))
        return Rows(targets, values.get("weight"), *masks)


def hashed(slab: Slab, salt: int, by_group: bool = True) -> np.ndarray:
    """A number from 0 to 1 for each row, which the rows of a group may share."""
    first, fractions = slab.first_row, np.empty(slab.rows)
    if by_group and "group" in slab.roles:
        keys = slab.roles["group"][: slab.rows]
    else:
        keys = np.arange(first, first + slab.rows, dtype=np.uint64)
    hash_fractions(keys, salt, fractions)
    return fractions
