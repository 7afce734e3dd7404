"""Every objective and learner beside LightGBM and scikit-learn. Prints a JSON line for each job.

    learners.py quality DATA_FOLDER [JOB...]   held-out loss on real tables, over five splits
    learners.py speed STORE [JOB...]           seconds and loss, beside the peer's
    learners.py memory STORE [JOB...]          peak memory in 512MB; --sample auto against all
    learners.py tune STORE                     tuned options against the defaults, on unseen rows

STORE has a binary label. `speed` and `memory` draw other kinds of label from its signal, give the
peers its bins as features, and hold out its last rows.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn import ensemble, linear_model, metrics

import ootrain
from ootrain.metrics import Scored, make_metric
from ootrain.objectives import Binary
from ootrain.schema import Column, Schema
from ootrain.slab import Slab
from ootrain.store.reader import open_store
from ootrain.store.writer import StoreWriter

SPLITS = 5
CLAIMS = ["id", "claim", "average", "amount", "nclaims"]
# For each job: the table, its label, and options for both trainers.
REAL_JOBS = {
    "poisson": ("bemtpl97", "nclaims", {"objective": "poisson"}),
    "tweedie": ("bemtpl97", "amount", {"objective": "tweedie"}),
    "gamma": ("bemtpl97", "average", {"objective": "gamma"}),
    "l1": ("california", "median_house_value", {"objective": "l1"}),
    "huber": ("california", "median_house_value", {"objective": "huber"}),
    "huber-wide": ("california", "median_house_value", {"objective": "huber", "alpha": 50_000}),
    "quantile": ("california", "median_house_value", {"objective": "quantile"}),
    "cross_entropy": ("california", "share", {"objective": "cross_entropy"}),
    "lambdarank": ("lgb_rank_*", "label", {"objective": "lambdarank"}),
    "multiclass": ("shuttle", "Class", {"objective": "multiclass"}),
    "forest-binary": ("adult", "income", {"objective": "binary", "learner": "forest"}),
    "forest-number": ("california", "median_house_value", {"learner": "forest"}),
    "forest-classes": ("california", "ocean_proximity", {"learner": "forest"}),
    "linear-binary": ("adult", "income", {"objective": "binary", "learner": "linear"}),
    "linear-number": ("california", "median_house_value", {"learner": "linear"}),
    "linear-poisson": ("bemtpl97", "nclaims", {"objective": "poisson", "learner": "linear"}),
}
FOREST_SIZE = {"num_leaves": 512, "min_data_in_leaf": 5, "num_iterations": 50}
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


def real_table(folder, name, label):
    """The table, with only the columns that the job uses, and their options."""
    parts = [pd.read_csv(path) for path in sorted(folder.glob(f"{name}.csv.gz"))]
    if name.startswith("lgb_rank"):
        parts = [part.assign(qid=part["qid"] * 2 + n) for n, part in enumerate(parts)]
        return pd.concat(parts, ignore_index=True), {"group": "qid"}
    table = parts[0]
    if label == "share":
        table["share"] = table.pop("median_house_value").rank(pct=True)
    if label == "income":
        table[label] = table[label].str.contains(">")
    if name != "bemtpl97":
        return table, {}
    table = table.drop(columns=[column for column in CLAIMS if column != label])
    if label == "average":
        return table[table[label] > 0].drop(columns="expo"), {"categorical": ["postcode"]}
    return table, {"categorical": ["postcode"], "exposure": "expo"}


def quality(arguments, work):
    for job in arguments.jobs or REAL_JOBS:
        name, label, options = REAL_JOBS[job]
        table, columns = real_table(arguments.data, name, label)
        learner, results = options.get("learner", "gbdt"), []
        options = options | (FOREST_SIZE if learner == "forest" else {})
        for split in range(1 if learner == "linear" else arguments.splits):
            units = pd.factorize(table["qid"])[0] if "group" in columns else np.arange(len(table))
            held = (np.random.default_rng(split).random(units.max() + 1) < 0.2)[units]
            stores = work / "train.zarr", work / "test.zarr"
            table[~held].to_parquet(source := work / "rows.parquet", index=False)
            ootrain.convert(source, stores[0], label=label, overwrite=True, **columns)
            table[held].to_parquet(source, index=False)
            ootrain.convert(source, stores[1], label=label, overwrite=True, like=stores[0])
            model = ootrain.train(stores[0], work / "model.json", **options).model
            if learner == "linear":
                results.append(linear_optima(model, stores[0]))
            else:
                features = table.drop(columns=[label, "expo", "qid"], errors="ignore")
                for column in (f.name for f in model.schema.features if f.categorical):
                    features[column] = features[column].astype("category")
                compare = forest_losses if learner == "forest" else boosting_losses
                results.append(compare(model, stores, features[~held], features[held], options))
        means = pd.DataFrame(results).mean()
        report(job=job, ratio=means["ours"] / means["peer"], **means)


def targets_and_roles(model, path):
    schema, _, roles = arrays_of(path)
    return model.targets(roles["label"], schema.roles["label"]), roles


def query_sizes(groups):
    return np.diff(np.flatnonzero(np.r_[True, groups[1:] != groups[:-1], True]))


def boosting_losses(model, stores, training, test, options):
    (labels, roles), (truths, held) = (targets_and_roles(model, path) for path in stores)
    data, starts = lightgbm.Dataset(training, labels), 0
    if "exposure" in roles:  # given starting scores, LightGBM does not find the mean rate itself
        data.set_init_score(np.log(roles["exposure"]) + model.base_scores[0])
        starts = np.log(held["exposure"]) + model.base_scores[0]
    if "group" in roles:
        data.set_group(query_sizes(roles["group"]))
    peer = lightgbm.train(options | {"num_class": model.objective.outputs, "verbose": -1}, data)
    scores = {
        "ours": raw_scores(model, stores[1]),
        "peer": peer.predict(test, raw_score=True).T + starts,
    }
    found = {n: loss_of(model.objective, s, truths, held.get("group")) for n, s in scores.items()}
    if model.objective.task == "multiclass":
        found |= {f"{n}_accuracy": np.mean(s.argmax(axis=0) == truths) for n, s in scores.items()}
    return found


def forest_losses(model, stores, training, test, options):
    """scikit-learn gets its categories one-hot."""
    (labels, _), (truths, _) = (targets_and_roles(model, path) for path in stores)
    size = {
        "max_leaf_nodes": options["num_leaves"],
        "min_samples_leaf": options["min_data_in_leaf"],
    }
    is_number, ours = model.objective.task == "number", raw_scores(model, stores[1])
    kind = ensemble.RandomForestRegressor if is_number else ensemble.RandomForestClassifier
    peer = kind(options["num_iterations"], random_state=0, **size)
    peer.fit(pd.get_dummies(training), labels)
    if is_number:
        loss = metrics.root_mean_squared_error(truths, peer.predict(pd.get_dummies(test)))
    else:
        shares = peer.predict_proba(pd.get_dummies(test))
        loss = metrics.log_loss(truths, shares, labels=peer.classes_)
    return {"ours": loss_of(model.objective, ours, truths), "peer": loss}


def linear_optima(model, path):
    """The penalised training loss of both, which is what both minimise."""
    (schema, codes, roles), objective = arrays_of(path), model.objective
    bins, labels = one_hot(schema, codes), targets_and_roles(model, path)[0]
    exposures = roles.get("exposure", np.ones(len(labels)))
    peer = {
        "binary": linear_model.LogisticRegression(tol=1e-8, max_iter=5000),
        "regression": linear_model.Ridge(tol=1e-10),
        "poisson": linear_model.PoissonRegressor(
            alpha=1 / exposures.sum(), tol=1e-8, max_iter=5000
        ),
    }[objective.name].fit(bins, labels / exposures, exposures)

    def penalised(raw, weights):
        objective.losses(raw, labels, losses := np.empty(len(labels)))
        return losses.sum() + np.square(weights).sum() / 2

    theirs = bins @ peer.coef_.ravel() + peer.intercept_ + np.log(exposures)
    weights = np.concatenate([tree.leaves["value"] for tree in model.trees])
    ours = penalised(raw_scores(model, path), weights)
    return {"ours": ours, "peer": penalised(theirs[None], peer.coef_)}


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


@cache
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


def run_ootrain(command, store, output, **options):
    """The facts that the command prints, and the seconds that its whole process took."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    started = time.perf_counter()
    line = [sys.executable, "-m", "ootrain", command, store, "-o", output, "--json", "-q", *flags]
    return json.loads(subprocess.check_output(line)) | {"wall": time.perf_counter() - started}


def train_tall(job, arguments, work, **more):
    kind, options = TALL_JOBS[job]
    training, test = tall_stores(arguments.data, kind, arguments.rows, work)
    options = options | ({} if job == "linear" else {"num_iterations": arguments.trees})
    facts = run_ootrain("train", training, work / "model.json", **options | more)
    return facts | {
        "loss": next(iter(ootrain.evaluate(work / "model.json", test).metrics.values()))
    }


def speed(arguments, work):
    for job in arguments.jobs or TALL_JOBS:
        ours, (kind, options) = train_tall(job, arguments, work), TALL_JOBS[job]
        stores = tall_stores(arguments.data, kind, arguments.rows, work)
        (schema, codes, roles), (_, test, held) = map(arrays_of, stores)
        objective = ootrain.load(work / "model.json").objective
        if job == "linear":
            seconds, raw = time_scikit_learn(schema, codes, roles["label"], test)
        else:
            seconds, raw = time_lightgbm(schema, codes, roles, test, options, arguments.trees)
        objective = Binary(("0", "1")) if job == "forest" else objective
        loss, inside = loss_of(objective, raw, held["label"], held.get("group")), ours["timings"]
        times = {"seconds": ours["wall"], "inside": sum(inside.values()), "peer_seconds": seconds}
        report(job=job, **times, speedup=seconds / ours["wall"], loss_ratio=ours["loss"] / loss)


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
    data.construct()
    started = time.perf_counter()
    peer = lightgbm.train(options, data, trees)
    seconds = time.perf_counter() - started
    if options.get("boosting"):
        return seconds, special.logit(peer.predict(test))
    return seconds, peer.predict(test, raw_score=True).T


def memory(arguments, work):
    for job in arguments.jobs or TALL_JOBS:
        samples = ("all",) if job in ("linear", "lambdarank") else ("all", "auto")
        runs = [train_tall(job, arguments, work, memory="512MB", sample=s) for s in samples]
        report(
            job=job,
            peak_mb=[run["peak_memory_bytes"] // 10**6 for run in runs],
            seconds=[round(run["wall"], 1) for run in runs],
            sample_rows=runs[-1]["sample_rows"],
            auto_over_all=runs[-1]["loss"] / runs[0]["loss"],
        )


def tune(arguments, work):
    best, model = work / "best.toml", work / "model.json"
    found = run_ootrain("tune", arguments.data, best, time_limit=arguments.time_limit)
    losses = {}
    for name, options in (("defaults", {}), ("tuned", {"config": best})):
        run_ootrain("train", arguments.data, model, **options)
        losses[name] = ootrain.evaluate(model, arguments.test).metrics[found["metric"]]
    report(unseen=losses, search=found)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parts = {part.__name__: part for part in (quality, speed, memory, tune)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--splits", type=int, default=SPLITS)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--time-limit", default="5m")
    parser.add_argument("--test", type=Path, help="for tune: labelled rows that it never sees")
    parser.add_argument("--work", type=Path, help="a folder in which to keep the stores made")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as temporary:
        parts[arguments.part](arguments, arguments.work or Path(temporary))


if __name__ == "__main__":
    main()
