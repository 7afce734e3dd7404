"""Small tables with a label that suits each objective, and a way to stop a job."""

from contextlib import nullcontext

import numpy as np
from scipy.special import expit

from ootrain.budget import Budget
from ootrain.progress import Progress
from ootrain.runtime import Runtime
from ootrain.slab import Slab
from ootrain.store.reader import open_store
from tests.train.binned import category, number, random_table

FEATURES = [number("a", 60), category("b", 9), number("c", 12)]


def labels_for(objective, rng, signal):
    noisy, mean = signal + rng.normal(size=len(signal)), np.exp(signal / 2)
    counts = rng.poisson(mean)
    labels = {
        "binary": noisy > 0,
        "multiclass": np.digitize(noisy, [-1, 0, 1]),
        "lambdarank": np.digitize(noisy, [0, 1, 2]),
        "cross_entropy": expit(noisy),
        "poisson": counts,
        "tweedie": rng.gamma(counts),
        "gamma": rng.gamma(2, mean),
    }
    return labels.get(objective, noisy).astype(float)


def table(objective, rows, seed=0):
    rng = np.random.default_rng(seed)
    codes, signal = random_table(rng, rows, FEATURES)
    return codes, labels_for(objective, rng, signal)


def raw_scores(model, path):
    """For every output."""
    with open_store(path) as store:
        slab, parts = Slab(store.schema, store.slab_rows), []
        scorer = model.scorer(store.schema)
        for index in range(store.slab_count):
            store.read(index, slab)
            parts.append(scorer.raw_scores(slab))
    return np.concatenate(parts, axis=1)


class StopsAt(Progress):
    """Asks the job to stop after some iterations, as a signal would."""

    def __init__(self, iterations):
        self.runtime = Runtime(Budget(2 * 10**9), 2, progress=self)
        self.left, self.notes = iterations, []

    def note(self, message):
        self.notes.append(message)

    def advance(self, amount):
        self.left -= amount
        self.runtime.stop_reason = None if self.left else "the test"

    def task(self, *arguments):
        return nullcontext(self.advance)
