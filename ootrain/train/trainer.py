"""Trains a model from a store to its file, resuming a run that was cut short."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ootrain.errors import OotrainError, TryAgain
from ootrain.model.file import model_pieces, save_model
from ootrain.model.model import Model
from ootrain.options import ColumnOptions, LearnerOptions, ValidationOptions
from ootrain.runtime import Runtime
from ootrain.store.reader import Store
from ootrain.train.booster import Booster
from ootrain.train.checkpoint import Checkpoint
from ootrain.train.gradients import Diverged
from ootrain.train.job import Job
from ootrain.train.setup import Request, make_job


@dataclass(frozen=True)
class TrainResult:
    model: Model
    iterations: int  # in the model
    passes: int  # over the features of the training store
    rows: int  # that were trained on
    sample_rows: int  # the most that any tree of this run grew on
    bytes_read: int
    metrics: dict[str, float]  # on the validation rows, of the model as saved
    best_iteration: int | None
    timings: dict[str, float]  # seconds


def train_model(
    store: Store,
    valid: Store | None,
    columns: ColumnOptions,
    learner: LearnerOptions,
    validation: ValidationOptions,
    runtime: Runtime,
    output: Path,
    init: Model | None = None,
) -> TrainResult:
    request = Request.of(store, valid, columns, learner, validation, init, runtime)
    extras = learner.num_iterations, validation.metric, valid and valid.fingerprint, _digest(init)
    checkpoint = Checkpoint(output, request.key(repr(request.rule.objective), *extras))
    resumed = checkpoint.load(runtime.progress)
    resumed_at = resumed.iterations if resumed else None
    with runtime.budget.scope():
        job = make_job(request, resumed, runtime, runtime.scratch or output.resolve().parent)
        try:
            result = _train(job, request, checkpoint)
            save_model(result.model, output)
        except (OotrainError, OSError, MemoryError, KeyboardInterrupt) as error:
            _keep_progress(job, checkpoint, resumed_at, error)
            raise
    checkpoint.clear()
    return result


def _train(job: Job, request: Request, checkpoint: Checkpoint) -> TrainResult:
    model, validation, booster = job.model, job.validation, Booster(job)
    first = request.init.iterations if request.init else 0
    goal, patience = first + job.learner.num_iterations, request.validation.early_stopping_rounds

    def is_done() -> bool:
        return bool(validation and validation.best_iteration(first, patience)[1])

    done = model.iterations - first
    with job.runtime.progress.task("Training", goal - first, "iteration", done) as advance:

        def after_iteration() -> None:
            advance(1)
            checkpoint.save_if_due(model)

        booster.run(goal, is_done, after_iteration)

    metrics, best = {}, None
    if validation:
        best = validation.best_iteration(first, patience)[0]
        kept = model.first_iterations(best) if patience else model
        metrics = validation.final_metrics(kept, job.runtime, job.scratch)
        model = kept
    bytes_read = request.store.bytes_read + (request.valid.bytes_read if request.valid else 0)
    return TrainResult(
        model, model.iterations, job.reader.passes, job.census.training_rows, booster.sample_rows,
        bytes_read, metrics, best, dict(booster.timings),
    )  # fmt: skip


def _keep_progress(
    job: Job, checkpoint: Checkpoint, resumed_at: int | None, error: BaseException
) -> None:
    stopped = isinstance(error, TryAgain)
    if stopped and job.model.iterations == resumed_at and job.runtime.is_past_deadline():
        raise OotrainError(
            "--time-limit is too short to make progress: this run added no tree to the "
            f"{resumed_at} iterations in the checkpoint. Raise it."
        ) from None
    if stopped:
        checkpoint.save(job.model)
    elif job.model.iterations > (resumed_at or 0) and not isinstance(error, Diverged):
        with suppress(OSError):  # the first failure is the one to report
            checkpoint.save(job.model)


def _digest(model: Model | None) -> str:
    digest = hashlib.sha256()
    for piece in model_pieces(model) if model else ():
        digest.update(piece.encode())
    return digest.hexdigest()
