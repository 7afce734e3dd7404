"""Trains a model from a store to its file, resuming a run that was cut short."""

import hashlib
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ootrain.errors import OotrainError, TryAgain
from ootrain.model.file import model_pieces, save_model
from ootrain.model.model import Model
from ootrain.options import ColumnOptions, LearnerOptions, ValidationOptions
from ootrain.runtime import Runtime
from ootrain.store.reader import Store
from ootrain.train.booster import Booster
from ootrain.train.checkpoint import Checkpoint
from ootrain.train.forest import Forest
from ootrain.train.groups import with_whole_groups
from ootrain.train.growing.gradients import Diverged
from ootrain.train.job import Job
from ootrain.train.linear.fit import fit_linear, start_linear
from ootrain.train.linear.journal import Journal
from ootrain.train.ranking import Ranker
from ootrain.train.request import Request
from ootrain.train.setup import make_job


@dataclass(frozen=True)
class TrainResult:
    model: Model
    iterations: int  # in the model, or of L-BFGS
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
    return fit(request, runtime, output, lambda result: save_model(result.model, output))


def fit(
    request: Request, runtime: Runtime, output: Path, keep: Callable[[TrainResult], None]
) -> TrainResult:
    """Train, with a checkpoint beside `output` that stays until `keep` has saved the result."""
    valid, iterations = request.valid, request.learner.num_iterations
    extras = iterations, request.validation.metric, valid and valid.fingerprint
    checkpoint = Checkpoint(output, request.key(*extras, _digest(request.init)))
    fit_learner = _fit_linear if request.learner.learner == "linear" else _fit_trees
    with runtime.budget.scope():
        request = replace(request, rule=with_whole_groups(request.rule, request.store, runtime))
        result = fit_learner(
            request, runtime, runtime.scratch or output.resolve().parent, checkpoint, keep
        )
    checkpoint.clear()
    return result


def _fit_trees(
    request: Request,
    runtime: Runtime,
    scratch: Path,
    checkpoint: Checkpoint,
    keep: Callable[[TrainResult], None],
) -> TrainResult:
    resumed = checkpoint.load(runtime.progress)
    resumed_at = resumed.iterations if resumed else None
    job = make_job(request, resumed, runtime, scratch)
    try:
        keep(result := _train(job, request, checkpoint))
    except (OotrainError, OSError, MemoryError, KeyboardInterrupt) as error:
        _keep_progress(job, checkpoint, resumed_at, error)
        raise
    return result


def _fit_linear(
    request: Request,
    runtime: Runtime,
    scratch: Path,
    checkpoint: Checkpoint,
    keep: Callable[[TrainResult], None],
) -> TrainResult:
    start, started = start_linear(request, runtime, scratch), time.perf_counter()
    with closing(Journal(checkpoint.journal_path, checkpoint.key, runtime.progress)) as journal:
        iterations = fit_linear(request, start, journal, runtime)
    timings, validation = {"passes": time.perf_counter() - started}, start.validation
    metrics = validation.final_metrics(start.model.iterations) if validation else {}
    rows, best = start.census.training_rows, iterations if validation else None
    result = TrainResult(
        start.model, iterations, start.reader.passes, rows, rows, _bytes_read(request), metrics,
        best, timings,
    )  # fmt: skip
    keep(result)
    return result


def _train(job: Job, request: Request, checkpoint: Checkpoint) -> TrainResult:
    model, validation, is_forest = job.model, job.validation, job.learner.learner == "forest"
    booster = (Forest if is_forest else Ranker if model.objective.task == "rank" else Booster)(job)
    first = request.init.iterations if request.init else 0
    goal, patience = first + job.learner.num_iterations, request.validation.early_stopping_rounds

    done = model.iterations - first
    with job.runtime.progress.task("Training", goal - first, "iteration", done) as advance:

        def after_iteration() -> None:
            advance(1)
            checkpoint.save_if_due(model)

        booster.run(first, goal, patience, after_iteration)

    metrics, best = {}, None
    if validation:
        best = goal if is_forest else validation.best_iteration(first, patience)[0]
        model = model.first_iterations(best) if patience else model
        metrics = validation.final_metrics(model.iterations)
    if not model.used_features():
        job.runtime.progress.note(
            "No tree found a split, so the model is a constant. Check the features, "
            "--min-data-in-leaf and --min-sum-hessian-in-leaf."
        )
    return TrainResult(
        model, model.iterations, job.reader.passes, job.census.training_rows, booster.sample_rows,
        _bytes_read(request), metrics, best, dict(booster.timings),
    )  # fmt: skip


def _bytes_read(request: Request) -> int:
    return request.store.bytes_read + (request.valid.bytes_read if request.valid else 0)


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
