"""An external sort of scores: the weight of each class at each distinct score, in rising order."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ootrain.runtime import Runtime
from ootrain.scratch import ScratchFile

Ranks = np.ndarray  # of _ENTRY, with scores that rise strictly
_ENTRY = np.dtype([("score", np.float64), ("negative", np.float64), ("positive", np.float64)])
# Merging holds the parts, their joined columns, the order, the sums and the result.
_MERGE_BYTES_PER_ENTRY = 5 * _ENTRY.itemsize
_FEWEST_ENTRIES = 2**16
_MOST_ENTRIES = 2**22
# Sorting more than this at once leaves the processor's caches, and is several times slower.
_CACHED_ENTRIES = 2**17
_LEAST_HEAD_ENTRIES = 1024


def rank(scores: np.ndarray, negatives: np.ndarray, positives: np.ndarray) -> Ranks:
    order = np.argsort(scores)
    scores = scores[order]
    is_new = np.r_[True, scores[1:] != scores[:-1]][: len(scores)]
    places = np.cumsum(is_new) - 1
    ranks = np.empty(np.count_nonzero(is_new), _ENTRY)
    ranks["score"] = scores[is_new]
    ranks["negative"] = np.bincount(places, negatives[order])
    ranks["positive"] = np.bincount(places, positives[order])
    return ranks


def _merge(parts: list[Ranks]) -> Ranks:
    if len(parts) == 1:
        return parts[0]
    parts = parts or [np.empty(0, _ENTRY)]
    names = "score", "negative", "positive"
    return rank(*(np.concatenate([part[name] for part in parts]) for name in names))


class RankedWeights:
    def __init__(self, runtime: Runtime, scratch: Path) -> None:
        fitting = runtime.budget.free_bytes // 3 // _MERGE_BYTES_PER_ENTRY
        self._capacity = min(max(fitting, _FEWEST_ENTRIES), _MOST_ENTRIES)
        runtime.budget.take(self._capacity * _MERGE_BYTES_PER_ENTRY)
        self._runtime = runtime
        self._file = ScratchFile(scratch)
        self._held: list[Ranks] = []
        self._held_entries = 0
        self._run_bounds = [0]  # in entries

    def add(self, ranks: Ranks) -> None:
        if self._held and self._held_entries + len(ranks) > min(self._capacity, _CACHED_ENTRIES):
            self._spill()
        self._held.append(ranks)
        self._held_entries += len(ranks)

    def rising(self) -> Iterator[Ranks]:
        """Blocks that are not empty. No score comes twice."""
        if not self._run_bounds[-1]:
            yield from filter(len, [_merge(self._held)])
        else:
            self._spill()
            yield from self._merge_runs()

    def close(self) -> None:
        self._file.close()

    def _spill(self) -> None:
        run = _merge(self._held)
        self._held, self._held_entries = [], 0
        if len(run):
            self._file.append(run.data)
            self._run_bounds.append(self._run_bounds[-1] + len(run))

    def _merge_runs(self) -> Iterator[Ranks]:
        """Hold the head of each run, and give out all that lies up to the lowest head's end."""
        starts, ends = self._run_bounds[:-1], self._run_bounds[1:]
        head_entries = max(_CACHED_ENTRIES // len(ends), _LEAST_HEAD_ENTRIES)
        head_entries = max(min(head_entries, self._capacity // len(ends)), 1)
        heads: dict[int, Ranks] = {}
        lowest, highest = np.empty((2, len(ends)))  # score in each head; NaN once the run is out

        def read_head(run: int) -> None:
            count = min(head_entries, ends[run] - starts[run])
            content = self._file.read(starts[run] * _ENTRY.itemsize, count * _ENTRY.itemsize)
            heads[run] = np.frombuffer(content, _ENTRY)
            lowest[run], highest[run] = heads[run]["score"][[0, -1]] if count else (np.nan, np.nan)

        for run in range(len(ends)):
            read_head(run)
        while not np.isnan(highest).all():
            self._runtime.check_stop()
            limit = np.nanmin(highest)
            parts = []
            for run in np.flatnonzero(lowest <= limit).tolist():
                count = int(np.searchsorted(heads[run]["score"], limit, "right"))
                parts.append(heads[run][:count])
                starts[run] += count
                read_head(run)
            yield _merge(parts)
