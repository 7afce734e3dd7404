"""The model file: one strict-JSON document, with no time, path or machine detail in it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ootrain.atomic import atomic_output
from ootrain.document import Damaged, compact_json, load_document, write_document
from ootrain.errors import OotrainError
from ootrain.model.model import Model
from ootrain.model.tree import Tree, check_trees
from ootrain.objectives import OBJECTIVES
from ootrain.schema import Column, Schema

FORMAT_VERSION = 1
_REMEDY = "Restore the model from a copy, or train it again."


def save_model(model: Model, path: Path) -> None:
    with atomic_output(path) as temporary:
        write_document("model", FORMAT_VERSION, model_pieces(model), temporary)


def load_model(path: Path) -> Model:
    if not path.is_file():
        what = "is not a model file" if path.exists() else "does not exist"
        raise OotrainError(f"{path} {what}. Make a model with `ootrain train`.")
    content = load_document("model", FORMAT_VERSION, path.read_bytes(), path, _REMEDY, as_tree)
    return model_from_json(content, path, _REMEDY)


def model_pieces(model: Model, **extra: Any) -> Iterator[str]:
    """The model as a JSON object, a column or a tree at a time, so that memory stays small."""
    head = {
        "objective": {"name": model.objective.name} | asdict(model.objective),
        "base_scores": model.base_scores,
        "options": model.options,
        "curves": model.curves,
        "sampling": model.sampling,
        "roles": {role: column.to_json() for role, column in sorted(model.schema.roles.items())},
    }
    yield compact_json(extra | head).removesuffix("}")
    lists: dict[str, Sequence[Column | Tree]] = {
        "features": model.schema.features,
        "trees": model.trees,
    }
    for name, parts in lists.items():
        yield f',\n"{name}":['
        for number, part in enumerate(parts):
            yield ("," if number else "") + "\n" + compact_json(part.to_json())
        yield "]"
    yield "}"


def as_tree(data: dict[str, Any]) -> Any:
    """Turn each tree into arrays as soon as it is parsed: as lists it is ten times the size."""
    is_tree = data.keys() == {"splits", "categories", "leaves"}
    return Tree.from_json(data) if is_tree else data


def model_from_json(content: dict[str, Any], path: Path, remedy: str) -> Model:
    try:
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in content["objective"].items()
        }
        objective = OBJECTIVES[fields.pop("name")](**fields)
        schema = Schema.from_json(content)
        check_trees(content["trees"], schema)
        base_scores = [float(score) for score in content["base_scores"]]
        if len(base_scores) != objective.outputs or len(content["trees"]) % objective.outputs:
            raise ValueError("the outputs do not add up")
        records = content["options"], content["curves"], content["sampling"]
        return Model(schema, objective, base_scores, content["trees"], *records)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        raise Damaged(f"{path} is damaged: an entry is missing or wrong. {remedy}") from None
