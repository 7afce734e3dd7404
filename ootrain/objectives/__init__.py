"""The losses that trees are fitted to, by name."""

from ootrain.errors import UsageError, suggestion
from ootrain.objectives.amounts import Gamma, Poisson, Tweedie
from ootrain.objectives.base import Objective
from ootrain.objectives.classes import Binary, Multiclass
from ootrain.objectives.forests import BinaryForest, MulticlassForest
from ootrain.objectives.numbers import AbsoluteError, CrossEntropy, Huber, Quantile, Regression
from ootrain.objectives.ranking import Lambdarank

_OFFERED: tuple[type[Objective], ...] = (
    Regression,
    Binary,
    Multiclass,
    AbsoluteError,
    Huber,
    Quantile,
    Poisson,
    Gamma,
    Tweedie,
    CrossEntropy,
    Lambdarank,
)
_OF_FORESTS: tuple[type[Objective], ...] = (BinaryForest, MulticlassForest)
# All that a model file may name.
OBJECTIVES = {kind.name: kind for kind in _OFFERED + _OF_FORESTS}


def objective_kind(name: str) -> type[Objective]:
    for kind in _OFFERED:
        if name in (kind.name, *kind.aliases):
            return kind
    names = [kind.name for kind in _OFFERED]
    raise UsageError(
        f"There is no objective {name!r}.{suggestion(name, names)} "
        f"--objective takes {', '.join(names)}."
    )
