"""Optuna's tree-structured Parzen estimator, which proposes the settings to try."""

from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from ootrain.selection.space import Choice, Space
from ootrain.train.seeds import derived_seed

_RANDOM_TRIALS = 6
# Boosting usually wins, so a short search is spent on it. Then each other learner has a turn.
_FIRST_LEARNER_TRIALS = 6


class Proposer:
    """Each learner's options have their own names in the study, as their best values differ."""

    def __init__(self, space: Space, earlier_trials: int) -> None:
        self._learners = space.learners
        self._distributions: dict[str, BaseDistribution] = {
            "learner": CategoricalDistribution(space.learners)
        }
        for learner in space.learners:
            for name, (low, high) in space.ranges(learner).items():
                kind: Any = IntDistribution if isinstance(low, int) else FloatDistribution
                self._distributions[f"{learner}.{name}"] = kind(low, high, log=True)
        seed = derived_seed(space.base.learner.seed, "search", earlier_trials)
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # it would announce the study
        self._study = optuna.create_study(sampler=sampler)
        optuna.logging.set_verbosity(verbosity)

    def propose(self, earlier_trials: int) -> Choice:
        turn = max(earlier_trials + 1 - _FIRST_LEARNER_TRIALS, 0)
        if not earlier_trials and "gbdt" in self._learners:
            return {"learner": "gbdt"}  # more iterations alone are the likeliest gain
        if turn < len(self._learners):
            self._study.enqueue_trial({"learner": self._learners[turn]})
        trial = self._study.ask({"learner": self._distributions["learner"]})
        learner = trial.params["learner"]
        choice = {"learner": learner}
        for key, among in self._distributions.items():
            owner, _, name = key.partition(".")
            if owner == learner and isinstance(among, IntDistribution):
                choice[name] = trial.suggest_int(key, among.low, among.high, log=True)
            elif owner == learner and isinstance(among, FloatDistribution):
                choice[name] = float(
                    f"{trial.suggest_float(key, among.low, among.high, log=True):.3g}"
                )
        # Results come through `learn`, whether from this run or an earlier one.
        self._study.tell(trial, state=TrialState.FAIL)
        return choice

    def learn(self, choice: Choice, loss: float | None) -> None:
        """A trial that failed counts as the worst, so that its neighbourhood is avoided."""
        learner = choice["learner"]
        values = {n if n == "learner" else f"{learner}.{n}": value for n, value in choice.items()}
        self._study.add_trial(
            optuna.trial.create_trial(
                params=values,
                distributions={key: self._distributions[key] for key in values},
                value=float("inf") if loss is None else loss,
            )
        )
