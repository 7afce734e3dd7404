"""Out-of-core gradient-boosted trees.

import ootrain
ootrain.convert("logs/*.csv.gz", "clicks.zarr", label="clicked", ignore=["id"])
ootrain.train("clicks.zarr", "model.json", holdout=0.1, memory="2GB")
ootrain.predict("model.json", "today.parquet", "scores.csv", keep=["id"])
"""

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ootrain.errors import OotrainError, TryAgain, UsageError

if TYPE_CHECKING:
    from ootrain.api import (
        convert,
        cv,
        evaluate,
        export,
        inspect,
        load,
        plan,
        predict,
        report,
        train,
        tune,
        verify,
    )

__all__ = [
    "OotrainError",
    "TryAgain",
    "UsageError",
    "convert",
    "cv",
    "evaluate",
    "export",
    "inspect",
    "load",
    "plan",
    "predict",
    "report",
    "train",
    "tune",
    "verify",
]


class _Package(ModuleType):
    """Loads the functions on first use, and lets no subpackage of the same name hide one."""

    def __getattr__(self, name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'ootrain' has no attribute {name!r}")
        from ootrain import api

        function = getattr(api, name)
        if subpackage := sys.modules.get(f"ootrain.{name}"):
            function.__dict__ = vars(subpackage)  # so `import ootrain.train.x as x` still works
        return function

    def __setattr__(self, name: str, value: Any) -> None:
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *__all__})


sys.modules[__name__].__class__ = _Package
