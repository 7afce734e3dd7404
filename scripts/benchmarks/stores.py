"""Stores as arrays, for the peers and the metrics."""

import json

import numpy as np
from scipy import sparse

from ootrain.metrics import Scored, make_metric
from ootrain.slab import Slab
from ootrain.store.reader import open_store


def report(**facts):
    print(json.dumps(facts), flush=True)


def slabs_of(path):
    with open_store(path) as store:
        for index in range(store.slab_count):
            store.read(index, slab := Slab(store.schema, store.slab_rows))
            yield slab


def arrays_of(path):
    """A store's schema, its codes as `[rows, features]`, and its roles."""
    slabs = list(slabs_of(path))
    codes = np.vstack([np.column_stack([column[: s.rows] for column in s.codes]) for s in slabs])
    roles = {r: np.concatenate([s.roles[r][: s.rows] for s in slabs]) for r in slabs[0].roles}
    return slabs[0].schema, codes, roles


def raw_scores(model, path):
    return np.hstack([model.scorer(slab.schema).raw_scores(slab) for slab in slabs_of(path)])


def loss_of(objective, raw, labels, groups=None):
    """The objective's first metric. The tests hold these equal to scikit-learn's."""
    metric = make_metric(objective.default_metrics[0], objective)
    raw = np.ascontiguousarray(np.atleast_2d(raw))
    return metric.finish(metric.summarize(Scored(raw, labels, None, groups)))


def one_hot(schema, codes):
    starts = np.cumsum([0] + [feature.code_count for feature in schema.features])
    columns = (codes + starts[:-1].astype(np.int32)).ravel()
    parts = np.ones(codes.size), columns, np.arange(len(codes) + 1) * codes.shape[1]
    return sparse.csr_matrix(parts, (len(codes), starts[-1]))


def query_sizes(groups):
    return np.diff(np.flatnonzero(np.r_[True, groups[1:] != groups[:-1], True]))
