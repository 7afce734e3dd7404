"""Cross-validation. Finished folds are saved, and the one in progress has its own checkpoint."""

import gc
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from ootrain.atomic import beside, write_atomically
from ootrain.document import dump_document, load_document
from ootrain.errors import OotrainError
from ootrain.runtime import Runtime
from ootrain.train.checkpoint import Checkpoint
from ootrain.train.request import Request
from ootrain.train.rows import RowRule
from ootrain.train.setup import NoRows
from ootrain.train.trainer import TrainResult, fit

_KIND, _VERSION = "cv checkpoint", 1


@dataclass(frozen=True)
class Fold:
    rows: int  # that were trained on
    iterations: int
    metrics: dict[str, float]


@dataclass(frozen=True)
class CrossResult:
    folds: list[Fold]
    mean: dict[str, float]
    spread: dict[str, float]  # the sample standard deviation

    @classmethod
    def of(cls, folds: list[Fold]) -> "CrossResult":
        values = {name: [fold.metrics[name] for fold in folds] for name in folds[0].metrics}
        mean = {name: float(np.mean(found)) for name, found in values.items()}
        return cls(
            folds, mean, {name: float(np.std(found, ddof=1)) for name, found in values.items()}
        )


class CrossValidation:
    def __init__(self, request: Request, rules: list[RowRule], scratch: Path) -> None:
        self._request, self._rules = request, rules
        key = request.key(repr(rules), request.learner.num_iterations, request.validation.metric)
        # There is no output, so the saved work is named after the job.
        self.home = scratch / f"ootrain-cv-{key[:16]}"
        self._path = beside(self.home, "folds")
        self.saved_work = [self._path, *Checkpoint(self.home, key).files]

    def run(self, runtime: Runtime) -> CrossResult:
        folds = self._load()
        if folds:
            runtime.progress.note(f"Resuming after fold {len(folds)}.")

        def keep(result: TrainResult) -> None:
            folds.append(Fold(result.rows, result.iterations, result.metrics))
            self._save(folds)
            for name in (name for name, value in result.metrics.items() if math.isnan(value)):
                runtime.progress.warn(
                    f"{name} is undefined on the rows of fold {len(folds)}, as it is with one "
                    "class, and so is its mean. Lower --folds."
                )

        for rule in self._rules[len(folds) :]:
            runtime.progress.note(f"Fold {len(folds) + 1} of {len(self._rules)}.")
            try:
                fit(replace(self._request, rule=rule), runtime, self.home, keep)
            except NoRows as error:
                self._path.unlink(missing_ok=True)
                raise OotrainError(
                    f"Fold {len(folds) + 1} has no rows for {error.purpose}. Lower --folds, or on "
                    "a store with both groups and times, heed only one with --fold-by."
                ) from None
            gc.collect()  # the next fold's budget counts on this one's memory
        self._path.unlink()
        return CrossResult.of(folds)

    def _save(self, folds: list[Fold]) -> None:
        """Metrics are spelt as text, since strict JSON has no NaN."""
        spelt = [asdict(f) | {"metrics": {n: str(v) for n, v in f.metrics.items()}} for f in folds]
        write_atomically(self._path, dump_document(_KIND, _VERSION, spelt))

    def _load(self) -> list[Fold]:
        if not self._path.exists():
            return []
        remedy = "Delete it to start from the first fold."
        saved = load_document(_KIND, _VERSION, self._path.read_bytes(), self._path, remedy)
        return [
            Fold(**f | {"metrics": {n: float(v) for n, v in f["metrics"].items()}}) for f in saved
        ]
