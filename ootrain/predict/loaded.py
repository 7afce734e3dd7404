"""A model as Python programs get it, able to score the tables that they hold."""

from dataclasses import fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ootrain.model.model import Model
from ootrain.settings import checked, declared

if TYPE_CHECKING:
    from ootrain.predict.frames import FrameScorer


class LoadedModel(Model):
    """A table is a pandas, Polars or Arrow one, or a dict of columns. Columns match by name."""

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(**{field.name: getattr(model, field.name) for field in fields(model)})

    @property
    def features(self) -> list[str]:
        return self.schema.names

    @property
    def classes(self) -> list[str]:
        """In the order of their probabilities; for `binary`, the negative and then the positive."""
        return list(getattr(self.objective, "classes", ()))

    def predict(self, table: Any, *, raw: bool = False, threads: int | None = None) -> np.ndarray:
        """A value for each row, or for `multiclass` the probabilities as `[rows, classes]`."""
        scores = self._frames.raw_scores(table, _checked_threads(threads))
        predictions = scores if raw else self.objective.predict(scores)
        return predictions[0] if len(predictions) == 1 else predictions.T

    def contributions(self, table: Any, *, threads: int | None = None) -> np.ndarray:
        """`[rows, features + 1]` with the bias last; for `multiclass`, `[rows, classes, ...]`."""
        values = self._frames.contributions(table, _checked_threads(threads))
        return values[0].T if len(values) == 1 else values.transpose(2, 0, 1)

    @cached_property
    def _frames(self) -> "FrameScorer":
        from ootrain.predict.frames import FrameScorer

        return FrameScorer(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_frames"}

    def __repr__(self) -> str:
        return f"<ootrain model: {self.objective}; {len(self.trees):,} trees>"


def _checked_threads(threads: int | None) -> int | None:
    return None if threads is None else checked(declared("predict")["threads"], threads)
