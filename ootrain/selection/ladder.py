"""Successive halving: which trial to run next, and on how many rows.

Every trial starts on the smallest sample, and the best third of each rung go on to one four times
as large. The defaults run first on each rung, so that the winner is always measured against them.
"""

from dataclasses import dataclass

from ootrain.selection.record import Run

GROWTH = 4
_ONE_PROMOTED_IN = 3
_FEWEST_ROWS = 25_000
_MOST_RUNGS = 5


def rung_shares(rows: int) -> list[float]:
    """The share of the training rows on each rung, rising to all."""
    shares = [float(GROWTH**-step) for step in reversed(range(_MOST_RUNGS))]
    return [share for share in shares if share == 1 or share * rows >= _FEWEST_ROWS]


@dataclass
class Ladder:
    rungs: int
    runs: list[Run]

    @property
    def trials(self) -> int:
        """Besides the defaults."""
        return max((run.trial for run in self.runs), default=0)

    @property
    def first_rung(self) -> int:
        """A sample on which even the defaults fail, say for want of a class, is passed over."""
        failed = (run.rung + 1 for run in self.runs if not run.trial and run.loss is None)
        return max(failed, default=0)

    def run_of(self, trial: int, rung: int) -> Run | None:
        return next((run for run in self.runs if (run.trial, run.rung) == (trial, rung)), None)

    def ranked(self, rung: int) -> list[Run]:
        """The trials that succeeded on a rung, the best first."""
        found = (
            run for run in self.runs if run.rung == rung and run.trial and run.loss is not None
        )
        return sorted(found, key=lambda run: (run.loss, run.trial))

    def promotion(self, seconds_left: float, hurry: bool) -> Run | None:
        """The highest run that has earned the next rung and would finish in time. In a hurry,
        each rung's leader has earned it."""
        for rung in reversed(range(self.first_rung, self.rungs - 1)):
            ranked = self.ranked(rung)
            for run in ranked[: max(len(ranked) // _ONE_PROMOTED_IN, hurry)]:
                waiting = [run, self.run_of(0, rung)]
                seconds = sum(
                    w.seconds for w in waiting if w and not self.run_of(w.trial, rung + 1)
                )
                if not self.run_of(run.trial, rung + 1) and GROWTH * seconds < seconds_left:
                    return run
        return None

    def winner(self) -> Run | None:
        """The best on the highest rung where a trial has been compared with the defaults."""
        for rung in reversed(range(self.first_rung, self.rungs)):
            defaults, ranked = self.run_of(0, rung), self.ranked(rung)
            if defaults and ranked:
                return min(defaults, ranked[0], key=lambda run: run.loss or 0.0)
        return self.run_of(0, self.first_rung)
