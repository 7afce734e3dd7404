"""Which slabs a sampling pass reads.

If no row's chance is above an eighth, then drawing from an eighth of the slabs, at eight times the
chances, keeps each row as often as drawing from them all. Portions take turns, so that every slab
is read, and each overlaps the last a little. That shows whether the slabs can stand for each other:
if trees gain as much on new slabs as on those that they were drawn from.
"""

from dataclasses import dataclass

import numpy as np

LEAST_SHARE, FEWEST_SLABS = 1 / 8, 40
# Past this share, a portion saves less than measuring the loss twice costs.
_LARGEST_SHARE = 0.7
_OVERLAP = 0.25
# Steps of the golden ratio spread any arc's slabs evenly, whatever period the rows have.
_GOLDEN_STEP = 0.6180339887498949


@dataclass(frozen=True)
class Portion:
    """An arc of a circle of length 1, on which each slab has a place."""

    start: float = 0.0
    share: float = 1.0
    least_share: float = LEAST_SHARE  # raised for good once slabs prove to differ

    def slabs(self, training_rows: np.ndarray) -> np.ndarray:
        """Its slabs, given each slab's training rows."""
        if self.share == 1:
            return np.arange(len(training_rows))
        usable = np.flatnonzero(training_rows)
        places = np.arange(len(usable)) * _GOLDEN_STEP - self.start
        return usable[places % 1 < self.share]

    def following(self, highest_chance: float, training_rows: np.ndarray) -> "Portion":
        share = share_for(highest_chance, int(np.count_nonzero(training_rows)), self.least_share)
        start = (self.start + self.share - _OVERLAP * min(share, self.share)) % 1
        return Portion(start, share, self.least_share)

    def widened(self, share: float) -> "Portion":
        """The same portion, after which none is smaller than `share`."""
        return Portion(self.start, self.share, min(max(self.least_share, share), 1.0))


def can_be_shared(training_rows: np.ndarray) -> bool:
    """Whether there are enough slabs for a portion ever to be less than all of them."""
    return share_for(0.0, int(np.count_nonzero(training_rows))) < 1


def share_for(highest_chance: float, slab_count: int, least_share: float = LEAST_SHARE) -> float:
    share = max(highest_chance, least_share, FEWEST_SLABS / slab_count)
    return float(share) if share <= _LARGEST_SHARE else 1.0
