"""The sizes of a training, and the memory that it takes apart from its rows."""

from dataclasses import dataclass, replace
from functools import cached_property

from ootrain.model.model import Model
from ootrain.model.tree import Tree
from ootrain.objectives.base import Objective
from ootrain.options import LearnerOptions
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.train import model_room, ranking
from ootrain.train.growing import quantiles
from ootrain.train.growing.coarsen import choose_coding
from ootrain.train.growing.grower import Sizes
from ootrain.train.growing.layout import Layout
from ootrain.train.growing.workset import Shape
from ootrain.train.request import Request
from ootrain.train.resources import Allotment, Needs, allot


@dataclass(frozen=True)
class Outline:
    """As much of a training as its costs depend on, which is known before there is a store."""

    schema: Schema
    rows: int
    slab_rows: int
    valid_slab_rows: int | None  # of a validation store
    max_bin: int | None
    learner: LearnerOptions
    objective: Objective
    init: Model | None

    @classmethod
    def of(cls, request: Request) -> "Outline":
        store, valid = request.store, request.valid
        return cls(
            request.schema, store.rows, store.slab_rows, valid.slab_rows if valid else None,
            request.max_bin, request.learner, request.rule.objective, request.init,
        )  # fmt: skip

    @cached_property
    def layout(self) -> Layout:
        """A guess, as the true one follows from the rows with each code."""
        return Layout([choose_coding(f, None, self.max_bin) for f in self.schema.features])

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes.of(self.layout, self.learner, self.rows)

    def model_bytes(self, resumed: Model | None) -> int:
        """A resumed run asks for more than the first only if its model has outgrown that."""
        first = self.init.trees if self.init else []
        goal = len(first) + self.learner.num_iterations * self.objective.outputs

        def from_trees(trees: list[Tree]) -> int:
            return model_room.tree_bytes(trees) + model_room.room_for(
                goal - len(trees), self.sizes.leaves
            )

        outgrown = resumed and model_room.tree_bytes(resumed.trees) > from_trees(first)
        return from_trees(resumed.trees if resumed and outgrown else first)


def allot_for_trees(
    outline: Outline, runtime: Runtime, resumed: Model | None = None
) -> tuple[Allotment, Shape]:
    schema, sizes, objective = outline.schema, outline.sizes, outline.objective
    shape = Shape(objective.outputs, sizes.nodes, "weight" in schema.roles, sampled=True)
    needs = Needs.of(schema, outline.slab_rows, sizes, shape, outline.model_bytes(resumed))
    if outline.valid_slab_rows:
        needs = needs.with_validation_store(schema, outline.valid_slab_rows, objective.outputs)
    more_bytes = quantiles.worker_bytes(sizes.leaves) if objective.refit else 0
    more_bytes += ranking.WORKER_BYTES if objective.task == "rank" else 0
    needs = replace(needs, worker_bytes=needs.worker_bytes + more_bytes)
    return allot(needs, -(-outline.rows // outline.slab_rows), runtime), shape
