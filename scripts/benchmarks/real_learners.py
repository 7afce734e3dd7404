"""Held-out loss of every objective and learner on real tables, beside LightGBM and scikit-learn."""

import argparse
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, metrics

import ootrain
from benchmarks.stores import arrays_of, loss_of, one_hot, query_sizes, raw_scores, report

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
    return model.objective.targets(roles["label"], schema.roles["label"]), roles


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of the tables, as NAME.csv.gz")
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(REAL_JOBS)}")
    parser.add_argument("--splits", type=int, default=SPLITS)
    with tempfile.TemporaryDirectory(dir=".") as temporary:
        quality(parser.parse_args(), Path(temporary))


if __name__ == "__main__":
    main()
