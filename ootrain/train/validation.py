"""Scores validation rows after each tree, a round of trees at a time, and decides when to stop."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from ootrain.kernels.packing import compact_rows
from ootrain.metrics import Metric, Scored
from ootrain.model.model import Model
from ootrain.model.scorer import Scorer, initial_scores
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.slab import Slab
from ootrain.train.passes import Reader, Turns
from ootrain.train.rows import RowRule
from ootrain.train.spill import Arena

# Each iteration that a pass measures holds a summary on every worker, of up to 130 kB.
_MOST_UNMEASURED = 30

Visit = Callable[[int, Slab], None]


class Validation:
    """The first metric's value after each iteration goes to the model's curve."""

    def __init__(
        self,
        model: Model,
        metrics: list[Metric],
        reader: Reader,
        rule: RowRule,
        starts: np.ndarray,
        runtime: Runtime,
        scratch: Path,
    ) -> None:
        self.reader, self._runtime, self._scratch = reader, runtime, scratch
        arena = Arena(runtime.budget, scratch)
        self._model, self._metrics, self._rule, self._starts = model, metrics, rule, starts
        self._scores = arena.allocate((model.objective.outputs * int(starts[-1]),), np.float64, 0.1)
        self._applied: int | None = None

    @property
    def _curve(self) -> list[float | None]:
        return self._model.curves.setdefault(self._metrics[0].name, [])

    def is_due(self, first: int, patience: int | None) -> bool:
        """Whether to catch up now: the patience may have run out, or there is much to measure."""
        iterations = self._model.iterations
        if patience and iterations - self.best_iteration(first, None)[0] >= patience:
            return True
        return iterations - len(self._curve) >= _MOST_UNMEASURED

    def catch_up(self) -> None:
        """Measure the iterations that have been added, in a pass of its own."""
        if self._metrics[0].takes_queries:
            for iterations in range(len(self._curve) + 1, self._model.iterations + 1):
                self._record(self._measure(iterations, self._metrics[:1]).values())
        elif len(self._curve) < self._model.iterations:
            schema = self.reader.narrowed(self._model.used_features(self._applied or 0))
            visit, finish = self._pass(schema, turns := Turns())
            self.reader.visit(schema, visit, [turns])
            finish()

    def ride(self, schema: Schema, turns: Turns) -> tuple[Visit, Callable[[], None]]:
        """As `catch_up`, on another's pass: what to do last with each slab, and then after."""
        if self._metrics[0].takes_queries or not self._rule.holds_out:  # or has its own store
            return lambda index, slab: None, self.catch_up
        return self._pass(schema, turns)

    def _pass(self, schema: Schema, turns: Turns) -> tuple[Visit, Callable[[], None]]:
        model, metric, measured = self._model, self._metrics[0], len(self._curve)
        earlier = Scorer(model, schema, range(self._applied or 0, measured))
        later = [Scorer(model, schema, range(n, n + 1)) for n in range(measured, model.iterations)]
        totals: list[np.ndarray] = []

        def visit(index: int, slab: Slab) -> None:
            scored, summaries = self._gather(index, slab), []
            earlier.add(slab, scored.raw)
            for scorer in later:
                scorer.add(slab, scored.raw)
                summaries.append(metric.summarize(scored))
            self._scores.release()
            with turns.take(index):
                totals[:] = map(np.add, totals, summaries) if totals else summaries

        def finish() -> None:
            self._record(map(metric.finish, totals))
            self._applied = model.iterations

        return visit, finish

    def best_iteration(self, first: int, patience: int | None) -> tuple[int, bool]:
        """The best iteration after `first`, and whether `patience` more have failed to beat it."""
        sign = -1 if self._metrics[0].higher_is_better else 1
        best, best_value = min(first + 1, len(self._curve)), math.inf
        for iteration, value in enumerate(self._curve[first:], first + 1):
            if value is not None and sign * value < best_value:
                best, best_value = iteration, sign * value
            elif patience and iteration - best >= patience:
                return best, True
        return best, False

    def final_metrics(self, iterations: int) -> dict[str, float]:
        """Every metric, exactly, for the model's first iterations."""
        return self._measure(iterations, self._metrics)

    def _record(self, values: Iterable[float]) -> None:
        self._curve.extend(value if math.isfinite(value) else None for value in values)

    def _measure(self, iterations: int, metrics: list[Metric]) -> dict[str, float]:
        model, runtime = self._model.first_iterations(iterations), self._runtime
        if self._applied is not None and self._applied > iterations:
            self._applied = None
        schema = self.reader.narrowed(model.used_features(self._applied or 0))
        scorer = Scorer(model, schema, range(self._applied or 0, iterations))
        with ExitStack() as stack:
            stack.enter_context(runtime.budget.scope())
            tallies = [
                stack.enter_context(closing(m.tally(runtime, self._scratch))) for m in metrics
            ]
            turns = Turns()

            def visit(index: int, slab: Slab) -> None:
                scored = self._gather(index, slab)
                scorer.add(slab, scored.raw)
                with turns.take(index):
                    for tally in tallies:
                        tally.add(tally.prepare(scored))
                self._scores.release()

            self.reader.visit(schema, visit, [turns])
            self._applied = iterations
            return {m.name: tally.finish() for m, tally in zip(metrics, tallies, strict=True)}

    def _gather(self, index: int, slab: Slab) -> Scored:
        """Move the slab's validation rows to its front. Their scores are the ones kept."""
        rows, outputs = self._rule.apply(slab), self._model.objective.outputs
        start, end = outputs * self._starts[index], outputs * self._starts[index + 1]
        scores = self._scores.array[start:end].reshape(outputs, -1)
        chosen = slice(None) if rows.validation is None else np.flatnonzero(rows.validation)
        if self._applied is None:
            scores[:] = initial_scores(self._model, slab)[:, chosen]
        if isinstance(chosen, np.ndarray):
            compact_rows(slab.buffer, slab.offsets, slab.code_bytes, chosen)
        weights = None if rows.weights is None else rows.weights[chosen]
        groups = slab.roles["group"][: slab.rows][chosen] if "group" in slab.roles else None
        return Scored(scores, rows.targets[chosen], weights, groups)
