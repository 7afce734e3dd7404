"""NDCG at a rank, over queries whose rows may lie anywhere in the data."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ootrain.errors import OotrainError, UsageError
from ootrain.kernels.ranking import sum_ndcg
from ootrain.metrics import queries
from ootrain.metrics.base import Metric, Scored, Tally
from ootrain.objectives.base import Objective
from ootrain.objectives.ranking import HIGHEST_GRADE, MOST_QUERY_ROWS, are_not_grades
from ootrain.runtime import Runtime
from ootrain.scratch import ScratchFile

_ENTRY = np.dtype([("key", np.uint64), ("score", float), ("label", float), ("weight", float)])
# Odd, so that groups keep distinct keys, which it spreads evenly.
_SPREADER = np.uint64(0x9E3779B97F4A7C15)
_HELD_BYTES = 4 * queries.BUCKET_ROWS * _ENTRY.itemsize


class NDCG(Metric):
    name = "ndcg"
    higher_is_better = True
    tasks = ("rank", "binary", "number")
    takes_queries = True

    def __init__(self, objective: Objective, top: int = 10) -> None:
        super().__init__(objective)
        self.name, self._top = f"ndcg@{top}", top

    @staticmethod
    def rank_in(name: str) -> int:
        _, at, spelt = name.partition("@")
        if at and not (spelt.isdecimal() and len(spelt) < 9 and int(spelt) > 0):
            raise UsageError(f"--metric {name} needs a rank after the @, as in ndcg@10.")
        return int(spelt or 10)

    def summarize(self, scored: Scored) -> np.ndarray:
        """The rows must be whole queries."""
        assert scored.groups is not None
        values = scored.for_kernel(scored.raw)[:2]
        weights, top = np.array(scored.weights_or_ones(), float), min(self._top, MOST_QUERY_ROWS)
        work = queries.discounts(), top, queries.work_space()
        return np.array(sum_ndcg(*queries.by_query(scored.groups), *values, weights, *work))

    def finish(self, total: np.ndarray) -> float:
        return float(total[0] / total[1]) if total[1] > 0 else math.nan

    def tally(self, runtime: Runtime, scratch: Path) -> Tally:
        return _QueryTally(self, runtime, scratch)


class _QueryTally(Tally):
    """Sorts runs of rows by query into a file, and then reads a range of queries from them all."""

    def __init__(self, metric: NDCG, runtime: Runtime, scratch: Path) -> None:
        runtime.budget.take(_HELD_BYTES)
        self._metric, self._runtime, self._file = metric, runtime, ScratchFile(scratch)
        self._held: list[np.ndarray] = []
        self._run_bounds = [0]  # in entries

    def prepare(self, scored: Scored) -> np.ndarray:
        if scored.groups is None:
            raise OotrainError("NDCG needs each row's query. Convert and train with --group.")
        for label in scored.labels[are_not_grades(scored.labels)][:1]:
            raise OotrainError(
                f"NDCG takes labels that are whole numbers from 0 to {HIGHEST_GRADE}, and one is "
                f"{label:.15g}. Correct it, or choose another --metric."
            )
        entries = np.empty(len(scored.labels), _ENTRY)
        entries["key"], entries["score"] = scored.groups * _SPREADER, scored.raw[0]
        entries["label"], entries["weight"] = scored.labels, scored.weights_or_ones()
        return entries

    def add(self, prepared: np.ndarray) -> None:
        self._held.append(prepared)
        if sum(map(len, self._held)) > queries.BUCKET_ROWS:
            self._spill()

    def finish(self) -> float:
        if has_spilled := self._run_bounds[-1] > 0:
            self._spill()
        total = np.zeros(2)
        for rows in self._buckets() if has_spilled else [self._take_held()]:
            self._runtime.check_stop()
            scored = Scored(rows["score"][None], rows["label"], rows["weight"], rows["key"])
            total += self._metric.summarize(scored)
        return self._metric.finish(total)

    def close(self) -> None:
        self._file.close()

    def _take_held(self) -> np.ndarray:
        held, self._held = self._held, []
        return np.concatenate([np.empty(0, _ENTRY), *held])

    def _spill(self) -> None:
        run = self._take_held()
        self._file.append(run.take(run["key"].argsort(kind="stable")).data)
        self._run_bounds.append(self._run_bounds[-1] + len(run))

    def _buckets(self) -> Iterator[np.ndarray]:
        def read(start: int, end: int) -> bytes:
            return self._file.read(start * _ENTRY.itemsize, (end - start) * _ENTRY.itemsize)

        def key_at(entry: int) -> int:
            return int(np.frombuffer(read(entry, entry + 1), np.uint64)[0])

        starts, entries = self._run_bounds[:-1], range(self._run_bounds[-1])
        count = -(-len(entries) // queries.BUCKET_ROWS)
        for number in range(1, count + 1):
            limit, runs = (number << 64) // count, zip(starts, self._run_bounds[1:], strict=True)
            ends = [bisect_left(entries, limit, start, end, key=key_at) for start, end in runs]
            queries.check_bucket(sum(ends) - sum(starts))
            yield np.frombuffer(b"".join(map(read, starts, ends)), _ENTRY)
            starts = ends
