"""From a user's options to a cross-validation or a search."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ootrain.api.guards import check_output, refusing_to_stall
from ootrain.api.stores import narrowing
from ootrain.atomic import check_file_output, output_lock
from ootrain.errors import UsageError
from ootrain.options import (
    ColumnOptions,
    FoldOptions,
    LearnerOptions,
    SearchOptions,
    ValidationOptions,
)
from ootrain.runtime import Runtime
from ootrain.selection.crossing import CrossResult, CrossValidation
from ootrain.selection.folds import fold_rules
from ootrain.selection.search import Search, TuneResult
from ootrain.selection.space import Space
from ootrain.settings import Settings
from ootrain.store.reader import open_store
from ootrain.train.request import Request


def cross_validate_store(path: Path, settings: Settings, runtime: Runtime) -> CrossResult:
    validation, folds = settings.group(ValidationOptions), settings.group(FoldOptions)
    if _names_rows(validation):
        runtime.progress.note("The folds take the place of --valid, --holdout and --valid-from.")
    validation = replace(validation, valid=(), holdout=1 / folds.folds, valid_from=None)
    with open_store(path) as store:
        columns = narrowing(store, settings.group(ColumnOptions))
        learner = settings.group(LearnerOptions)
        request = Request.of(store, None, columns, learner, validation, None, runtime)
        scratch = runtime.scratch or Path(tempfile.gettempdir())
        job = CrossValidation(request, fold_rules(request, folds, runtime), scratch)
        with output_lock(job.home), refusing_to_stall(job.home, job.saved_work, runtime):
            return job.run(runtime)


def tune_on_store(path: Path, output: Path, settings: Settings, runtime: Runtime) -> TuneResult:
    """The caller holds the output's lock."""
    validation, folds = settings.group(ValidationOptions), settings.group(FoldOptions)
    if len(validation.valid) > 1:
        raise UsageError("For tune, --valid is one store. Make it with `ootrain convert --like`.")
    check_file_output(output)
    with ExitStack() as stores:
        store = stores.enter_context(open_store(path))
        valid = (
            stores.enter_context(open_store(Path(*validation.valid))) if validation.valid else None
        )
        check_output(output, [path, *validation.valid])
        columns, by_fold = (
            narrowing(store, settings.group(ColumnOptions)),
            not _names_rows(validation),
        )
        if by_fold:
            validation = replace(validation, holdout=1 / folds.folds)
        space = Space(store, valid, columns, validation, settings.values, runtime)
        # However short the time, the search is set up, so that it ends with a file.
        deadline, runtime.deadline = runtime.deadline, None
        try:
            rule = fold_rules(space.base, folds, runtime)[-1] if by_fold else space.base.rule
            search = Search(space, rule, output, runtime)
        finally:
            runtime.deadline = deadline
        return search.run(settings.group(SearchOptions).trials)


def _names_rows(validation: ValidationOptions) -> bool:
    return bool(validation.valid or validation.holdout or validation.valid_from)
