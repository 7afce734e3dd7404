"""Runs the trials of a search, on samples of the store that grow for the settings that do well."""

import gc
import math
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ootrain.atomic import owner_tag
from ootrain.document import Damaged
from ootrain.errors import OotrainError, TryAgain
from ootrain.metrics import make_metric
from ootrain.model.model import Model
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.selection.ladder import Ladder, rung_shares
from ootrain.selection.record import Run, load_search, save_search
from ootrain.selection.space import Choice, Space, iterations_for_all_rows, quietly
from ootrain.selection.subsets import write_subset
from ootrain.store.commit import remove_tree
from ootrain.store.reader import Store
from ootrain.train.census import take_census
from ootrain.train.checkpoint import Checkpoint
from ootrain.train.groups import with_whole_groups
from ootrain.train.passes import reader_of_roles
from ootrain.train.rows import RowRule, hashed
from ootrain.train.seeds import derived_seed
from ootrain.train.setup import NoRows, validation_schema
from ootrain.train.trainer import TrainResult, fit

_DEFAULT_TRIALS = 40
_MOST_VALIDATION_ROWS = 500_000
# From this share of the time on, the leaders climb without waiting for rivals.
_HURRY_SHARE = 0.3
_OPTUNA_BYTES = 30_000_000


@dataclass(frozen=True)
class TuneResult:
    options: dict[str, Any]  # as written
    trials: int
    failed_trials: int
    metric: str
    # Of the options and of the defaults, both trained on `rows`. None if no trial finished.
    best: float | None
    defaults: float | None
    rows: int


class Search:
    def __init__(self, space: Space, rule: RowRule, output: Path, runtime: Runtime) -> None:
        rule = with_whole_groups(rule, space.base.store, runtime)
        self._space, self._rule, self._output, self._runtime = space, rule, output, runtime
        base, owner = space.base, owner_tag(output)
        self._metric = make_metric(
            (base.validation.metric or rule.objective.default_metrics)[0], rule.objective
        )
        self._sign = -1 if self._metric.higher_is_better else 1
        valid = base.valid and base.valid.fingerprint
        self._key = base.key(repr(rule), space.fixed, space.patience, self._metric.name, valid)
        self._folder = (runtime.scratch or output.resolve().parent) / f".ootrain-{owner}.samples"
        self._stores, self._samples = ExitStack(), dict[int, Store]()
        self._rows = self._count(base.store, rule, "training")
        self._ladder = Ladder(len(rung_shares(self._rows)), load_search(output, self._key))

    def run(self, trials: int | None) -> TuneResult:
        runtime = self._runtime
        if self._ladder.runs:
            runtime.progress.note(f"Resuming after trial {self._ladder.trials}.")
        with self._stores, runtime.budget.scope():
            runtime.budget.take(_OPTUNA_BYTES)
            remove_tree(self._folder)
            self._folder.mkdir()
            self._stores.callback(remove_tree, self._folder)
            try:
                self._climb(trials or (math.inf if runtime.deadline else _DEFAULT_TRIALS))
            except TryAgain:
                if not runtime.is_past_deadline():
                    raise
        Checkpoint(self._output, self._key).clear()
        return self._save()

    def _climb(self, trials: float) -> None:
        from ootrain.selection.proposals import Proposer

        ladder, started = self._ladder, time.monotonic()
        proposer = Proposer(self._space, ladder.trials)
        for run in ladder.runs:
            if run.trial and run.rung == ladder.first_rung:
                proposer.learn(run.choice, run.loss)
        while True:
            self._runtime.check_stop()
            now, deadline = time.monotonic(), self._runtime.deadline or math.inf
            hurry = ladder.trials >= trials or now - started > _HURRY_SHARE * (deadline - started)
            earned = ladder.promotion(deadline - now, hurry)
            rung = earned.rung + 1 if earned else ladder.first_rung
            if not ladder.run_of(0, rung):
                self._try(0, {}, rung)
            elif earned:
                self._try(earned.trial, earned.choice, rung)
            elif ladder.trials < trials:
                choice = proposer.propose(ladder.trials)
                proposer.learn(choice, self._try(ladder.trials + 1, choice, rung))
            else:
                return

    def _try(self, trial: int, choice: Choice, rung: int) -> float | None:
        """A failure is noted and passed over, unless it is of the defaults on all the rows."""
        runtime, loss, iterations, started = self._runtime, None, 0, time.monotonic()
        name = f"Trial {trial} ({choice['learner']})" if trial else "The defaults"
        heading = f"{name} on {self._rows_on(rung):,} rows"
        try:
            store, valid, started = self._sample(rung), self._valid, time.monotonic()
            result = self._train(choice, store, valid)
            value, iterations = result.metrics[self._metric.name], result.iterations
            if not math.isfinite(value):
                raise OotrainError(
                    f"The metric {self._metric.name} is undefined on the validation rows."
                )
            loss = self._sign * value
            runtime.progress.note(f"{heading}: {self._metric.name} {value:.6g}.")
        except (TryAgain, Damaged):
            raise
        except (OotrainError, MemoryError) as error:
            runtime.check_stop()
            Checkpoint(self._output, self._key).clear()
            if not trial and rung == self._ladder.rungs - 1:
                raise
            runtime.progress.note(f"{heading} failed: {error}")
        gc.collect()  # the next trial's budget counts on this one's memory
        seconds = round(time.monotonic() - started, 2)
        self._ladder.runs.append(Run(trial, choice, rung, loss, iterations, seconds))
        self._save()
        return loss

    def _train(self, choice: Choice, store: Store, valid: Store) -> TrainResult:
        with quietly(self._runtime):
            request = self._space.request(choice)
            rule = self._rule if store is request.store else RowRule(self._rule.objective)
            rule = replace(rule, objective=request.rule.objective)
            validation = replace(request.validation, metric=(self._metric.name,))
            request = replace(request, store=store, valid=valid, rule=rule, validation=validation)
            return fit(request, self._runtime, self._output, lambda result: None)

    def _sample(self, rung: int) -> Store:
        base, share = self._space.base, rung_shares(self._rows)[rung]
        if share < 1 and rung not in self._samples:
            source = base.store, base.schema, self._rule
            self._samples[rung] = self._subset(*source, "training", share)
        return self._samples.get(rung, base.store)

    @cached_property
    def _valid(self) -> Store:
        """The same rows judge every trial."""
        base = self._space.base
        store, schema, rule = base.store, base.schema, self._rule
        if base.valid:
            store, rule = base.valid, RowRule(rule.objective)
            schema = validation_schema(Model(schema, rule.objective, []), store)
        share = _MOST_VALIDATION_ROWS / self._count(store, rule, "validation")
        return self._subset(store, schema, rule, "validation", share)

    def _subset(
        self, store: Store, schema: Schema, rule: RowRule, purpose: str, share: float
    ) -> Store:
        salt = derived_seed(self._space.base.learner.seed, purpose)
        path = self._folder / f"{purpose}-{share}.zarr"
        by_query = rule.objective.task == "rank" or self._metric.takes_queries
        draw = partial(hashed, salt=salt, by_group=by_query)
        subset = write_subset(store, schema, rule, purpose, share, draw, path, self._runtime)
        return self._stores.enter_context(subset)

    def _count(self, store: Store, rule: RowRule, purpose: str) -> int:
        census = take_census(reader_of_roles(store, self._runtime), rule)
        if not (rows := getattr(census, f"{purpose}_rows")):
            raise NoRows(purpose, store)
        return rows

    def _rows_on(self, rung: int) -> int:
        return round(self._rows * rung_shares(self._rows)[rung])

    def _save(self) -> TuneResult:
        ladder, space = self._ladder, self._space
        winner, options = ladder.winner(), space.columns | space.fixed
        if (first_time := space.base.validation.train_from) is not None:
            options["train_from"] = first_time
        if winner and winner.trial:
            options |= winner.choice
            if winner.choice["learner"] == "gbdt" and "num_iterations" not in space.fixed:
                share = rung_shares(self._rows)[winner.rung]
                options["num_iterations"] = iterations_for_all_rows(winner.iterations, share)
        save_search(self._output, self._key, options, ladder.runs)
        compared = winner, winner and ladder.run_of(0, winner.rung)
        best, defaults = (
            None if r is None or r.loss is None else self._sign * r.loss for r in compared
        )
        failed = len({run.trial for run in ladder.runs if run.trial and run.loss is None})
        rows = self._rows_on(winner.rung) if winner else 0
        return TuneResult(options, ladder.trials, failed, self._metric.name, best, defaults, rows)
