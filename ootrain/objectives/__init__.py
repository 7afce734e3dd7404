"""The losses that trees are fitted to, by name."""

from ootrain.errors import UsageError, suggestion
from ootrain.objectives.base import Objective
from ootrain.objectives.classes import Binary
from ootrain.objectives.numbers import Regression

OBJECTIVES: dict[str, type[Objective]] = {kind.name: kind for kind in (Regression, Binary)}


def objective_kind(name: str) -> type[Objective]:
    if name not in OBJECTIVES:
        raise UsageError(
            f"There is no objective {name!r}.{suggestion(name, OBJECTIVES)} "
            f"--objective takes {', '.join(OBJECTIVES)}."
        )
    return OBJECTIVES[name]
