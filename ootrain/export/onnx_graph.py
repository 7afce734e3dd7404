"""An ONNX graph from raw columns to predictions, in double precision throughout.

Each input is one column, of shape `[rows, 1]`: strings for categories that are text, and doubles
for all else. The outputs are `prediction`, for many classes `probabilities`, and `raw`.
"""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ootrain.budget import Budget
from ootrain.errors import OotrainError
from ootrain.export.onnx_trees import Ensemble, node_count
from ootrain.export.values import blank_numbers, typed_levels
from ootrain.model.model import Model
from ootrain.naming import distinct_names
from ootrain.schema import OFFSET_ROLES, Column

_ML = "ai.onnx.ml"
_OPSETS = {"": 17, _ML: 4}
_IR_VERSION = 9
_OUTPUTS = ("prediction", "probabilities", "raw")
_LINKS = {
    **dict.fromkeys(("regression", "l1", "huber", "quantile", "lambdarank"), "Identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "Exp"),
    **dict.fromkeys(("binary", "cross_entropy"), "Sigmoid"),
    "multiclass": "Softmax",
    "binary_forest": "Clip",
    "multiclass_forest": "Shares",
}
_NODE_BYTES = 300  # as arrays, as protobuf objects and as the bytes of the file
_MOST_NODES = 30_000_000  # protobuf stops at 2 GiB
_LEAST_SHARE = 1e-15  # as in the multiclass forest's own link
_EXACT_INTEGERS = 2**53


class _Graph:
    """Adds operators one by one. A value is a name, or an array that becomes a constant."""

    def __init__(self, inputs: list[str]) -> None:
        self.model = helper.make_model(
            helper.make_graph([], "ootrain", [], []),
            producer_name="ootrain",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        )
        self._graph = self.model.graph
        self._prefix = "step"
        while any(name.startswith(self._prefix) for name in inputs):
            self._prefix += "_"

    def input(self, name: str, kind: int) -> str:
        if all(known.name != name for known in self._graph.input):
            self._graph.input.append(helper.make_tensor_value_info(name, kind, ["rows", 1]))
        return name

    def output(self, name: str, value: str, width: int, kind: int = TensorProto.DOUBLE) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, kind, ["rows", width]))

    def apply(self, operator: str, *values: Any, domain: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in values]
        result = f"{self._prefix}{len(self._graph.node)}"
        node = self._graph.node.add(op_type=operator, input=names, output=[result], domain=domain)
        for name, value in attributes.items():
            listed = value.tolist() if isinstance(value, np.ndarray) else value
            node.attribute.append(helper.make_attribute(name, listed))
        return result

    def _constant(self, value: Any) -> str:
        name = f"{self._prefix}_constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def write_model(model: Model, path: Path, budget: Budget) -> dict[str, str]:
    """Returns the name of each column's input."""
    _check(model, budget)
    offsets = {r: c for r, c in sorted(model.schema.roles.items()) if r in OFFSET_ROLES}
    columns = list(dict.fromkeys([*model.schema.names, *(c.name for c in offsets.values())]))
    names = dict(zip(columns, distinct_names(columns, ("", *_OUTPUTS)), strict=True))
    graph = _Graph(list(names.values()))
    features = [_feature(graph, column, names[column.name]) for column in model.schema.features]
    raw = _raw_scores(graph, model, graph.apply("Concat", *features, axis=1))
    for role, column in offsets.items():
        values = graph.input(names[column.name], TensorProto.DOUBLE)
        raw = graph.apply("Add", raw, graph.apply("Log", values) if role == "exposure" else values)
    _add_outputs(graph, model, raw)
    path.write_bytes(graph.model.SerializeToString())
    return names


def _check(model: Model, budget: Budget) -> None:
    if model.objective.name not in _LINKS:
        raise OotrainError(
            f"The ONNX export cannot express the objective {model.objective.name}. "
            "Score with `ootrain predict`."
        )
    if node_count(model) > _MOST_NODES:
        raise OotrainError("The model is too large for an ONNX file. Use --format lightgbm.")
    budget.require(node_count(model) * _NODE_BYTES, "export this model as ONNX")


def _feature(graph: _Graph, column: Column, name: str) -> str:
    if column.categorical:
        return _negated_codes(graph, column, name)
    values = graph.input(name, TensorProto.DOUBLE)
    for number in blank_numbers(column):
        values = graph.apply("Where", graph.apply("Equal", values, number), np.nan, values)
    return values


def _negated_codes(graph: _Graph, column: Column, name: str) -> str:
    """Blanks and unseen categories get 0. The blank is listed as a table may not be empty."""
    levels = typed_levels(column)
    keys: dict[str, Any]
    if column.value_type in ("number", "boolean") and all(map(_fits_a_double, levels)):
        graph.input(name, TensorProto.DOUBLE)
        keys = {"keys_tensor": numpy_helper.from_array(np.array([np.nan, *levels], np.float64))}
    else:
        graph.input(name, TensorProto.STRING)
        keys = {"keys_strings": ["", *column.levels]}
    table = keys | {"values_int64s": -np.arange(column.code_count), "default_int64": 0}
    codes = graph.apply("LabelEncoder", name, domain=_ML, **table)
    return graph.apply("Cast", codes, to=TensorProto.DOUBLE)


def _fits_a_double(level: str | float) -> bool:
    return not isinstance(level, str) and abs(level) <= _EXACT_INTEGERS


def _raw_scores(graph: _Graph, model: Model, features: str) -> str:
    ensemble, outputs = Ensemble(model), np.arange(model.objective.outputs)
    sums = graph.apply("TreeEnsembleRegressor", features, domain=_ML, **ensemble.attributes())
    sums = graph.apply("Cast", sums, to=TensorProto.DOUBLE)
    parts = [graph.apply("Gather", sums, at, axis=1) for at in (outputs, outputs + len(outputs))]
    scores = graph.apply("Mul", graph.apply("Add", *parts), ensemble.unit)
    return graph.apply("Add", scores, model.base_scores)


def _linked(graph: _Graph, link: str, raw: str) -> str:
    if link == "Sigmoid":  # spelt out, so that small probabilities keep their digits
        odds_against = graph.apply("Exp", graph.apply("Neg", raw))
        return graph.apply("Div", 1.0, graph.apply("Add", odds_against, 1.0))
    if link == "Clip":
        return graph.apply("Clip", raw, 0.0, 1.0)
    if link == "Shares":
        shares = graph.apply("Max", raw, _LEAST_SHARE)
        return graph.apply("Div", shares, graph.apply("ReduceSum", shares, [1]))
    return graph.apply(link, raw)


def _add_outputs(graph: _Graph, model: Model, raw: str) -> None:
    predictions, outputs = (
        _linked(graph, _LINKS[model.objective.name], raw),
        model.objective.outputs,
    )
    classes = getattr(model.objective, "classes", ())
    if outputs > 1:
        likeliest = graph.apply("ArgMax", raw, axis=1)
        named = graph.apply("Gather", np.array(classes, object), likeliest)
        graph.output("prediction", named, 1, TensorProto.STRING)
    graph.output("probabilities" if outputs > 1 else "prediction", predictions, outputs)
    graph.output("raw", raw, outputs)
    for number, name in enumerate(classes):
        graph.model.metadata_props.add(key=f"class_{number}", value=name)
