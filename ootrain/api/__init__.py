"""The Python interface: one function for each command, with the command's options as keywords.

An option takes a value (`memory=2 * 10**9`, `ignore=["a", "b"]`) or the text of its flag
(`memory="2GB"`, `ignore="a,b"`). The functions never print or exit: they return a result or raise
`OotrainError`. A `runtime` replaces `memory`, `threads`, `scratch` and `time_limit`, and gives the
caller progress reports and a way to stop the job. Each function imports only what it needs.
"""

import os
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ootrain.api.guards import check_output, refusing_to_stall, running
from ootrain.api.rows import Rows, as_inputs
from ootrain.atomic import check_file_output, output_lock
from ootrain.options import (
    ColumnOptions,
    ConvertOptions,
    EvaluateOptions,
    ExportOptions,
    PredictOptions,
    ReportOptions,
    TextOptions,
)
from ootrain.runtime import Runtime
from ootrain.settings import Settings, as_paths

if TYPE_CHECKING:
    from ootrain.api import keywords
    from ootrain.api.training import Trained
    from ootrain.convert.converter import ConvertResult
    from ootrain.export import ExportResult
    from ootrain.model.model import Model
    from ootrain.predict.evaluation import EvaluateResult
    from ootrain.predict.loaded import LoadedModel
    from ootrain.predict.predictions import PredictResult
    from ootrain.report.page import ReportResult
    from ootrain.selection.crossing import CrossResult
    from ootrain.selection.search import TuneResult
    from ootrain.store.verify import VerifyResult

PathLike = str | os.PathLike[str]
Data = PathLike | Sequence[PathLike]


def convert(
    inputs: Data | Rows,
    output: PathLike,
    *,
    runtime: Runtime | None = None,
    **options: "Unpack[keywords.ConvertKeywords]",
) -> "ConvertResult":
    """Convert files, folders or globs of CSV and Parquet, or Arrow batches, into a store."""
    from ootrain.api.stores import schema_of
    from ootrain.convert.converter import convert_tables
    from ootrain.store.commit import discard_staged, saved_work

    settings, path = Settings("convert", options), Path(output)
    how, tables = settings.group(ConvertOptions), as_inputs(inputs)
    columns, text = settings.group(ColumnOptions), settings.group(TextOptions)
    with running(settings, runtime) as runtime, output_lock(path):
        check_output(path, [how.like] if how.like and not how.append else [])
        like = schema_of(how.like) if how.like else None
        modes = {"append": how.append, "overwrite": how.overwrite}
        with refusing_to_stall(path, saved_work(path), runtime):
            result = convert_tables(tables, path, columns, text, runtime, like=like, **modes)
        discard_staged(path)  # of a run that was killed just after it committed
        return result


def train(
    data: Data | Rows,
    output: PathLike,
    *,
    runtime: Runtime | None = None,
    **options: "Unpack[keywords.TrainKeywords]",
) -> "Trained":
    """Train on a store, or on tables that are converted first, and write the model to `output`."""
    from ootrain.api.training import train_from

    settings = Settings("train", options)
    with running(settings, runtime) as runtime, output_lock(Path(output)):
        return train_from(as_inputs(data), Path(output), settings, runtime)


def load(path: PathLike) -> "LoadedModel":
    """Read a model file. The model scores pandas, Polars and Arrow tables."""
    from ootrain.model.file import load_model
    from ootrain.predict.loaded import LoadedModel

    return LoadedModel.of(load_model(Path(path)))


def predict(
    model: "PathLike | Model",
    data: Data,
    output: PathLike,
    *,
    runtime: Runtime | None = None,
    **options: "Unpack[keywords.PredictKeywords]",
) -> "PredictResult":
    """Score tables or a store into a .csv or .parquet file, or as CSV on standard output (-)."""
    from ootrain.predict.predictions import write_predictions
    from ootrain.predict.streams import Scoring
    from ootrain.tables.output import check_output_name

    settings, name, inputs = Settings("predict", options), os.fspath(output), as_paths(data)
    check_output_name(name)
    path = None if name == "-" else Path(name)
    with running(settings, runtime, path) as runtime, output_lock(path) if path else nullcontext():
        if path:
            check_file_output(path)
            check_output(path, [*inputs, model] if isinstance(model, str | os.PathLike) else inputs)
        scoring = Scoring(_as_model(model), inputs, settings.group(TextOptions), runtime)
        return write_predictions(scoring, name, settings.group(PredictOptions))


def evaluate(
    model: "PathLike | Model",
    data: Data,
    *,
    runtime: Runtime | None = None,
    **options: "Unpack[keywords.EvaluateKeywords]",
) -> "EvaluateResult":
    """Measure a model on labelled tables or a store."""
    from ootrain.predict.evaluation import evaluate_model
    from ootrain.predict.streams import Scoring

    settings = Settings("evaluate", options)
    # With no output to be beside, scratch files go beside the model: /tmp may be RAM.
    neighbour = Path(model) if isinstance(model, str | os.PathLike) else Path("model")
    with running(settings, runtime, neighbour) as runtime:
        scoring = Scoring(_as_model(model), as_paths(data), settings.group(TextOptions), runtime)
        scratch = runtime.scratch or Path(tempfile.gettempdir())
        return evaluate_model(scoring, settings.group(EvaluateOptions).metric, scratch)


def inspect(
    path: PathLike, *, runtime: Runtime | None = None, **options: "Unpack[keywords.InspectKeywords]"
) -> dict[str, Any]:
    """Describe a store or a model, as `ootrain inspect --json` does."""
    from ootrain.report.models import model_facts
    from ootrain.report.stores import store_facts
    from ootrain.store.reader import open_store

    Settings("inspect", options)
    if not Path(path).is_dir():
        return model_facts(load(path))
    with open_store(Path(path)) as store:
        return store_facts(store.manifest, store.size_bytes())


def verify(
    store: PathLike, *, runtime: Runtime | None = None, **options: "Unpack[keywords.VerifyKeywords]"
) -> "VerifyResult":
    """Check every checksum of a store. The error names each damaged file."""
    from ootrain.store.verify import verify_store

    with running(Settings("verify", options), runtime) as runtime:
        return verify_store(Path(store), runtime)


def plan(
    data: Data, *, runtime: Runtime | None = None, **options: "Unpack[keywords.PlanKeywords]"
) -> dict[str, Any]:
    """Say how the columns will be read, and what converting and training will take."""
    from ootrain.api.planning import make_plan

    settings = Settings("plan", options)
    with running(settings, runtime) as runtime:
        return make_plan(as_paths(data), settings, runtime)


def cv(
    store: PathLike, *, runtime: Runtime | None = None, **options: "Unpack[keywords.CvKeywords]"
) -> "CrossResult":
    """Train and validate on each fold of a store."""
    from ootrain.api.selecting import cross_validate_store

    settings = Settings("cv", options)
    with running(settings, runtime, Path(store)) as runtime:
        return cross_validate_store(Path(store), settings, runtime)


def tune(
    store: PathLike,
    output: PathLike,
    *,
    runtime: Runtime | None = None,
    **options: "Unpack[keywords.TuneKeywords]",
) -> "TuneResult":
    """Search for good learner options, and write them to the config file `output`."""
    from ootrain.api.selecting import tune_on_store

    settings, path = Settings("tune", options), Path(output)
    with running(settings, runtime, path) as runtime, output_lock(path):
        return tune_on_store(Path(store), path, settings, runtime)


def export(
    model: "PathLike | Model",
    output: PathLike,
    *,
    runtime: Runtime | None = None,
    **options: "Unpack[keywords.ExportKeywords]",
) -> "ExportResult":
    """Write a model as LightGBM's text or as ONNX."""
    from ootrain.export import export_model

    settings, path = Settings("export", options), Path(output)
    with running(settings, runtime) as runtime, output_lock(path):
        check_output(path, _model_file(model))
        return export_model(_as_model(model), path, settings.group(ExportOptions), runtime)


def report(
    model: "PathLike | Model",
    output: PathLike,
    *,
    runtime: Runtime | None = None,
    **options: "Unpack[keywords.ReportKeywords]",
) -> "ReportResult":
    """Describe a model, and how it does on `data`, on one self-contained HTML page."""
    from ootrain.report.page import write_report

    settings, path = Settings("report", options), Path(output)
    data, files = settings.group(ReportOptions).data, _model_file(model)
    with running(settings, runtime, path) as runtime, output_lock(path):
        check_file_output(path)
        check_output(path, [*data, *files])
        loaded, scoring = _as_model(model), None
        if data:
            from ootrain.predict.streams import Scoring

            scoring = Scoring(loaded, data, settings.group(TextOptions), runtime)
        return write_report(loaded, files[0].name if files else "Model", scoring, path, runtime)


def _model_file(model: "PathLike | Model") -> list[Path]:
    return [Path(model)] if isinstance(model, str | os.PathLike) else []


def _as_model(model: "PathLike | Model") -> "Model":
    return load(model) if isinstance(model, str | os.PathLike) else model
