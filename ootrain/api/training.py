"""From a user's data and options to a trained model: tables are converted on the way."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from ootrain.api.guards import check_output, refusing_to_stall
from ootrain.api.outlook import check_memory, has_pipe
from ootrain.api.stores import check_null_values, narrowing
from ootrain.atomic import beside, check_file_output, owner_tag
from ootrain.budget import TooLittleMemory
from ootrain.errors import TryAgain, UsageError
from ootrain.model.file import load_model
from ootrain.options import (
    ColumnOptions,
    LearnerOptions,
    StartOptions,
    TextOptions,
    ValidationOptions,
)
from ootrain.predict.loaded import LoadedModel
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.settings import Settings
from ootrain.store import commit
from ootrain.store.reader import Store, open_store, size_of, store_among
from ootrain.store.writer import StoreExists
from ootrain.tables.sources import Batches, Inputs, expand_inputs
from ootrain.train.checkpoint import Checkpoint
from ootrain.train.choices import check_options, choose_schema
from ootrain.train.trainer import TrainResult, train_model
from ootrain.units import counted

# After a failure, a smaller store is quicker to make again than to remember.
_WORTH_KEEPING_BYTES = 100_000_000
# Smaller tables are converted about as soon as training's needs could be estimated from them.
_SOON_CONVERTED_BYTES = 500_000_000


@dataclass(frozen=True)
class Trained(TrainResult):
    model: LoadedModel


def train_from(data: Inputs, output: Path, settings: Settings, runtime: Runtime) -> Trained:
    """The caller holds the output's lock."""
    named = () if isinstance(data, Batches) else data
    learner, validation = settings.group(LearnerOptions), settings.group(ValidationOptions)
    init_path = settings.group(StartOptions).init_model
    check_options(learner, validation)
    check_file_output(output)
    check_output(output, [*named, *validation.valid, *([init_path] if init_path else [])])
    init = load_model(init_path) if init_path else None
    interim = _InterimStores(output, settings.group(TextOptions), runtime)
    saved = [*Checkpoint(output, key="").files, *interim.saved_work()]
    columns, valid, path = settings.group(ColumnOptions), None, store_among(named)
    table_bytes = _table_bytes(named) + _table_bytes(validation.valid)
    if not (path or init or columns.label is not None):
        raise UsageError("Training from tables needs --label, the column to predict.")

    def check_whole_job() -> None:
        if named:
            scratch = runtime.scratch or output.resolve().parent
            check_memory(named, settings, replace(runtime, scratch=scratch))

    if table_bytes > _SOON_CONVERTED_BYTES and not any(map(Path.exists, saved)):
        check_whole_job()
    with interim, refusing_to_stall(output, saved, runtime), ExitStack() as stores:
        try:
            if path:
                store = stores.enter_context(open_store(path))
                columns = narrowing(store, columns)
                if not validation.valid or store_among(validation.valid):
                    check_null_values(store, settings.group(TextOptions))
            else:
                bins = init.schema if init else None
                store = stores.enter_context(interim.training(data, columns, bins))
                columns = ColumnOptions(max_bin=columns.max_bin)
            if validation.valid:
                like = choose_schema(store.schema, columns)
                like = Schema(init.columns_in(like, store.path), like.roles) if init else like
                valid = stores.enter_context(interim.validation(validation.valid, like))
        except TooLittleMemory:
            check_whole_job()
            raise
        result = train_model(store, valid, columns, learner, validation, runtime, output, init)
    return Trained(**vars(replace(result, model=LoadedModel.of(result.model))))


def _table_bytes(data: Sequence[str]) -> int:
    """Of the files that will be converted. A name that matches none is an error."""
    paths = () if store_among(data) else map(Path, expand_inputs(data))
    return sum(path.stat().st_size for path in paths if path.is_file())


@dataclass(frozen=True)
class _InterimStores:
    """Stores made from tables for one output. They outlive an interruption, and go on success."""

    output: Path
    text: TextOptions
    runtime: Runtime

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, TryAgain | KeyboardInterrupt):
            return
        folders = [*self._paths(), *map(commit.staging_folder, self._paths())]
        if error and sum(map(size_of, folders)) >= _WORTH_KEEPING_BYTES:
            kept = " and ".join(str(folder) for folder in folders if folder.exists())
            self.runtime.progress.note(f"The converted rows stay in {kept} for the next run.")
        else:
            for path in self._paths():
                commit.remove_store(path)

    def training(self, tables: Inputs, columns: ColumnOptions, like: Schema | None) -> Store:
        if like:
            label = columns.label or like.roles["label"].name
            columns = replace(columns, label=label, max_bin=None)
        return self._convert(tables, self._path("train"), columns, like)

    def validation(self, data: Sequence[str], like: Schema) -> Store:
        if path := store_among(data):
            return open_store(path)
        label = like.roles.get("label")
        columns = ColumnOptions(label=label.name if label else None)
        return self._convert(data, self._path("valid"), columns, like)

    def saved_work(self) -> list[Path]:
        return [file for path in self._paths() for file in commit.saved_work(path)]

    def _paths(self) -> list[Path]:
        return [self._path("train"), self._path("valid")]

    def _path(self, purpose: str) -> Path:
        if self.runtime.scratch is None:
            return beside(self.output, f"{purpose}.zarr")
        return self.runtime.scratch / f"ootrain-{owner_tag(self.output)}.{purpose}.zarr"

    def _convert(
        self, tables: Inputs, path: Path, columns: ColumnOptions, like: Schema | None
    ) -> Store:
        from ootrain.convert.converter import convert_tables

        def convert(overwrite: bool) -> int:
            arguments = tables, path, columns, self.text, self.runtime
            return convert_tables(*arguments, like=like, overwrite=overwrite).rows

        # The converter keeps a store made from the same files. A pipe cannot be offered twice.
        try:
            rows = convert(overwrite=isinstance(tables, Batches) or has_pipe(tables))
        except StoreExists:
            commit.remove_store(path)
            rows = convert(overwrite=False)
        self.runtime.progress.note(f"Converted {counted(rows, 'row')}.")
        return open_store(path)
