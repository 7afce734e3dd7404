"""Small models of every kind, and rows that are hard to score, for tests of serving."""

from functools import cache

import lightgbm
import numpy as np
import pandas as pd

import ootrain

TREES = ("oak", "elm", "ash", "fir", "NA", "größe", "<script>", "a&b", "$x$")


def training_rows(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=rows),
            "stamp": 1_700_000_001 + rng.integers(0, 4, rows),
            "rare": rng.choice([-np.inf, 0, 0, 0, 0, 2, 7, np.inf], rows),
            "tree": rng.choice(TREES, rows),
            "shop": rng.integers(-3, 70, rows),
            "open": rng.random(rows) < 0.5,
            "whole": rng.random(rows).astype(np.float32),
        }
    )
    for name in ("size", "rare", "tree", "shop"):
        frame[name] = frame[name].mask(rng.random(rows) < 0.1)
    signal = rng.normal(size=rows) / 4 + frame["size"].fillna(1) * (frame["open"] - 0.3)
    for name in ("stamp", "rare", "tree", "shop"):
        codes = pd.factorize(frame[name], use_na_sentinel=False)[0]
        signal += rng.normal(size=codes.max() + 1)[codes] / 2
    return frame, (signal + frame["whole"]).to_numpy()


def labels_for(objective, signal):
    if objective == "binary":
        return signal > np.median(signal)
    if objective == "multiclass":
        return np.array(["low", "<b>", "high"])[
            np.digitize(signal, np.quantile(signal, [0.3, 0.7]))
        ]
    if objective == "cross_entropy":
        return 1 / (1 + np.exp(-signal))
    if objective == "lambdarank":
        return np.clip(np.round(signal + 1), 0, 4)
    return np.exp(signal / 2) if objective in ("poisson", "gamma", "tweedie") else signal * 1000


def train_on(frame, folder, **options):
    frame.to_parquet(folder / "train.parquet")
    defaults = {"label": "y", "num_iterations": 6, "min_data_in_leaf": 3, "threads": 1}
    ootrain.train(folder / "train.parquet", folder / "model.json", **defaults | options)
    return ootrain.load(folder / "model.json")


@cache
def trained(root, objective, **options):
    """One model for each set of arguments in a whole run of the tests."""
    folder = root / "-".join(map(str, ["serving", objective, *options, *options.values()]))
    folder.mkdir()
    frame, signal = training_rows()
    frame["y"] = labels_for(objective, signal)
    if objective == "lambdarank":
        frame["query"], options = np.arange(len(frame)) // 10, options | {"group": "query"}
    for role in options.keys() & {"offset", "exposure"}:
        frame[options[role]] = np.linspace(0.5, 2, len(frame))
    if options.get("learner") == "linear":
        options["min_data_in_leaf"] = None
    else:
        options |= {"min_data_per_group": 5, "cat_smooth": 2}
    return train_on(frame, folder, objective=objective, categorical="shop", **options)


def hard_rows(model, rows=600, seed=1):
    """Blanks, infinities, unseen categories, and numbers on and beside every edge."""
    rng, columns = np.random.default_rng(seed), {}
    for feature in model.schema.features:
        if feature.categorical and feature.value_type == "number":
            choices = np.array([*map(float, feature.levels), np.nan, 999, 0.5])
        elif feature.categorical:
            choices = np.array([*feature.levels, None, "yew"], object)
        else:
            odd = [np.nan, np.inf, -np.inf, 0.0] * (1 + len(feature.edges) // 10)
            beside = [np.nextafter(feature.edges, side) for side in (-np.inf, np.inf)]
            choices = np.concatenate([feature.edges, *beside, odd])
        columns[feature.name] = rng.choice(choices, rows)
    for role in model.schema.roles.keys() & {"offset", "exposure"}:
        columns[model.schema.roles[role].name] = rng.uniform(0.1, 3, rows)
    return pd.DataFrame(columns)


def predicted(model, frame, folder, **options):
    """What the command writes for these rows."""
    frame.to_parquet(folder / "rows.parquet")
    ootrain.predict(model, folder / "rows.parquet", folder / "scores.parquet", **options)
    return pd.read_parquet(folder / "scores.parquet")


def as_lightgbm(model, folder, **options):
    ootrain.export(model, folder / "model.txt", format="lightgbm", **options)
    return lightgbm.Booster(model_file=folder / "model.txt")


def with_categories(model, frame):
    kinds = {column.name: "category" for column in model.schema.features if column.categorical}
    return frame[model.schema.names].astype(kinds)
