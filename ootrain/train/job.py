"""All that the steps of one training share."""

from dataclasses import dataclass, replace
from pathlib import Path

from ootrain.model.model import Model
from ootrain.options import LearnerOptions
from ootrain.runtime import Runtime
from ootrain.train.census import Census
from ootrain.train.growing.gradients import GradientStep
from ootrain.train.growing.grower import Grower
from ootrain.train.growing.layout import Layout
from ootrain.train.growing.workset import Shape, Workset
from ootrain.train.model_room import ModelRoom
from ootrain.train.passes import Reader
from ootrain.train.rows import RowRule
from ootrain.train.spill import Arena, Rehearsal, check_disk
from ootrain.train.validation import Validation


@dataclass(frozen=True)
class Job:
    model: Model
    learner: LearnerOptions
    runtime: Runtime
    scratch: Path
    reader: Reader
    rule: RowRule
    census: Census
    layout: Layout
    shape: Shape
    window_bytes: int
    workers: int
    gradient_step: GradientStep
    grower: Grower
    validation: Validation | None
    # Stands for all that a saved round depends on, besides the trees.
    sampling_key: str
    model_room: ModelRoom

    def arena(self) -> Arena:
        return Arena(self.runtime.budget, self.scratch)

    def workset(self, capacity: int, sampled: bool) -> Workset:
        shape = replace(self.shape, sampled=sampled)
        Workset(self.layout, shape, capacity, rehearsal := Rehearsal(self.runtime.budget), 0)
        check_disk(rehearsal.spilled_bytes, self.scratch)
        return Workset(self.layout, shape, capacity, self.arena(), self.window_bytes)
