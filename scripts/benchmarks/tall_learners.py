"""Every objective and learner on a tall store: time beside the peer's, loss, and peak memory.

STORE has a binary label. Other kinds of label are drawn from its signal, the peers get its bins as
features, and its last rows are held out. Each job runs with the defaults and room to spare, and
then in 512MB with `--sample auto` and `all`.
"""

import argparse
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
from scipy import special
from sklearn import linear_model

import ootrain
from benchmarks import process
from benchmarks.peers import faster_layout
from benchmarks.stores import arrays_of, loss_of, one_hot, query_sizes, report, slabs_of
from ootrain.objectives import Binary
from ootrain.schema import Column, Schema
from ootrain.slab import Slab
from ootrain.store.writer import StoreWriter

# For each job: the kind of label, and options for both trainers.
TALL_JOBS = {
    "multiclass": ("grades", {"objective": "multiclass"}),
    "lambdarank": ("grades", {"objective": "lambdarank"}),
    "poisson": ("grades", {"objective": "poisson"}),
    "tweedie": ("grades", {"objective": "tweedie"}),
    "gamma": ("shares", {"objective": "gamma"}),
    "cross_entropy": ("shares", {"objective": "cross_entropy"}),
    "l1": ("shares", {"objective": "l1"}),
    "huber": ("shares", {"objective": "huber", "alpha": 0.2}),
    "quantile": ("shares", {"objective": "quantile"}),
    "forest": ("binary", {"objective": "binary", "learner": "forest", "num_leaves": 256}),
    "linear": ("binary", {"objective": "binary", "learner": "linear"}),
}
QUERY_ROWS = 50
HELD_ROWS = 250_000


def copy_rows(source, path, rows, relabel):
    """A range of a store's rows, with the roles that `relabel` gives for a slab."""
    with StoreWriter(path, "benchmark") as writer:
        target, written = None, 0
        for slab in slabs_of(source):
            if slab.first_row >= rows.stop:
                break
            chosen = np.arange(max(rows.start - slab.first_row, 0), slab.rows)
            chosen = chosen[chosen < rows.stop - slab.first_row]
            roles = relabel(slab) if len(chosen) else {}
            if roles and target is None:
                schema = Schema(slab.schema.features, {role: Column(role) for role in roles})
                writer.begin(schema)
                target = Slab(schema, writer.slab_rows)
            while len(chosen):
                part, chosen = np.split(chosen, [target.capacity - target.rows])
                pairs = [*target.codes, *target.roles.values()], [*slab.codes, *roles.values()]
                for column, values in zip(*pairs, strict=True):
                    column[target.rows : target.rows + len(part)] = values[part]
                target.rows += len(part)
                if target.rows in (target.capacity, len(rows) - written):
                    writer.write(written // target.capacity, target)
                    written, target.rows = written + target.rows, 0
        writer.commit(schema, written, {}, [], {"max_bin": 255, "max_categories": 10_000})


def tall_stores(source, kind, rows, work):
    """Stores for training and for testing. They are kept in `work`."""
    paths = work / f"{kind}-{rows}.zarr", work / f"{kind}-test.zarr"
    total = ootrain.inspect(source)["rows"]
    if not (signal_path := work / "signal.json").exists():
        ootrain.train(source, signal_path, num_iterations=10, learning_rate=0.5, sample=300_000)
    signal = ootrain.load(signal_path)

    def relabel(slab):
        if kind == "binary":
            return {"label": signal.targets(slab.roles["label"], slab.schema.roles["label"])}
        noisy = signal.scorer(slab.schema).raw_scores(slab)[0] - signal.base_scores[0]
        noisy += np.random.default_rng(slab.first_row).normal(size=slab.rows)
        if kind == "shares":
            return {"label": special.expit(noisy)}
        queries = (slab.first_row + np.arange(slab.rows)) // QUERY_ROWS
        return {"label": np.digitize(noisy, [0, 1, 2]), "group": queries}

    spans = range(min(rows, total - HELD_ROWS)), range(total - HELD_ROWS, total)
    for path, span in zip(paths, spans, strict=True):
        if not path.exists():
            copy_rows(source, path, span, relabel)
    return paths


def train(job, stores, model, trees, **more):
    """The run, and its held-out loss."""
    options = TALL_JOBS[job][1] | ({} if job == "linear" else {"num_iterations": trees})
    run = process.ootrain("train", stores[0], "-o", model, **options | more)
    return run, next(iter(process.ootrain("evaluate", model, stores[1]).facts["metrics"].values()))


def run_peer(job, stores, model, trees):
    """Seconds, and held-out loss."""
    (schema, codes, roles), (_, test, held) = map(arrays_of, stores)
    if job == "linear":
        seconds, raw = time_scikit_learn(schema, codes, roles["label"], test)
    else:
        seconds, raw = time_lightgbm(schema, codes, roles, test, TALL_JOBS[job][1], trees)
    objective = Binary(("0", "1")) if job == "forest" else ootrain.load(model).objective
    return seconds, loss_of(objective, raw, held["label"], held.get("group"))


def time_scikit_learn(schema, codes, labels, test):
    bins, started = one_hot(schema, codes), time.perf_counter()
    peer = linear_model.LogisticRegression(max_iter=500).fit(bins, labels)
    return time.perf_counter() - started, peer.decision_function(one_hot(schema, test))


def time_lightgbm(schema, codes, roles, test, options, trees):
    options = options | {
        "verbose": -1,
        "num_class": 4 if options["objective"] == "multiclass" else 1,
    }
    if options.pop("learner", None):
        options |= {"boosting": "rf", "bagging_fraction": 0.632, "bagging_freq": 1}
        options |= {"feature_fraction_bynode": codes.shape[1] ** -0.5, "min_data_in_leaf": 5}
    categorical = [n for n, feature in enumerate(schema.features) if feature.categorical]
    group = query_sizes(roles["group"]) if "group" in roles else None
    data = lightgbm.Dataset(
        codes.astype(np.float32), roles["label"], group=group, categorical_feature=categorical
    )
    data.params = options
    options |= faster_layout(options, data.construct())
    started = time.perf_counter()
    peer = lightgbm.train(options, data, trees)
    seconds = time.perf_counter() - started
    if options.get("boosting"):
        return seconds, special.logit(peer.predict(test))
    return seconds, peer.predict(test, raw_score=True).T


def compare(job, arguments, work):
    stores = process.elsewhere(
        tall_stores, arguments.store, TALL_JOBS[job][0], arguments.rows, work
    )
    task = job, stores, work / "model.json", arguments.trees
    run, loss = train(*task)
    facts = {"seconds": run.seconds, "sample_rows": run.facts["sample_rows"], "loss": loss}
    if not arguments.no_peers:
        seconds, peer_loss = process.elsewhere(run_peer, *task)
        facts |= {"peer_seconds": seconds, "speedup": seconds / run.seconds}
        facts |= {"over_peer": loss / peer_loss}
    if not arguments.no_limits:
        sampled = run.facts["sample_rows"] < run.facts["rows"]
        tight = [train(*task, memory="512MB", sample=s) for s in ("auto", "all")[not sampled :]]
        facts |= {"peak_mb": [each.peak_bytes // 10**6 for each, _ in tight]}
        facts |= {"over_all": loss / tight[-1][1]}
    report(job=job, **facts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(TALL_JOBS)}")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--no-limits", action="store_true", help="leave out the runs in 512MB")
    parser.add_argument("--work", type=Path, help="a folder in which to keep the stores made")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as temporary:
        for job in arguments.jobs or TALL_JOBS:
            compare(job, arguments, arguments.work or Path(temporary))


if __name__ == "__main__":
    main()
