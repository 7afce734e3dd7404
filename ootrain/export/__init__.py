"""Models in the formats of other runtimes. What a format cannot express is refused by name."""

from dataclasses import dataclass
from pathlib import Path

from ootrain.atomic import atomic_output
from ootrain.errors import OotrainError
from ootrain.export import lightgbm_text
from ootrain.model.model import Model
from ootrain.options import ExportOptions
from ootrain.runtime import Runtime


@dataclass(frozen=True)
class ExportResult:
    format: str
    inputs: dict[str, str]  # each column that the export reads, in order, and its name there


def export_model(
    model: Model, output: Path, options: ExportOptions, runtime: Runtime
) -> ExportResult:
    chosen = options.format or ("onnx" if output.suffix.lower() == ".onnx" else "lightgbm")
    with atomic_output(output) as temporary:
        if chosen == "onnx":
            inputs = _write_onnx(model, temporary, runtime)
        else:
            inputs = lightgbm_text.write_model(
                model, temporary, options.nulls_as_nan, runtime.budget
            )
    for name, there in inputs.items():
        if name != there:
            runtime.progress.note(f"The column {name!r} is named {there!r} in the export.")
    for feature in model.schema.features:
        if feature.value_type == "timestamp" and not feature.categorical:
            runtime.progress.note(f"The export takes {feature.name!r} as seconds since 1970 UTC.")
    return ExportResult(chosen, inputs)


def _write_onnx(model: Model, path: Path, runtime: Runtime) -> dict[str, str]:
    try:
        import onnx  # noqa: F401
    except ImportError:
        raise OotrainError(
            "--format onnx needs the package onnx. Install it with `pip install onnx`."
        ) from None
    from ootrain.export.onnx_graph import write_model

    return write_model(model, path, runtime.budget)
