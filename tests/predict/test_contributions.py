import math
import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
import pytest

import ootrain
from tests.export.models import (
    as_lightgbm,
    hard_rows,
    predicted,
    train_on,
    trained,
    training_rows,
    with_categories,
)
from tests.train.binned import fit, number, write_store


@pytest.fixture
def root(tmp_path_factory):
    return tmp_path_factory.getbasetemp()


def contributions_in(scores):
    return scores.filter(regex="^contribution_").to_numpy()


@pytest.mark.parametrize(
    ("objective", "leaves"), [("regression", 300), ("binary", 31), ("multiclass", 8)]
)
def test_they_equal_lightgbms_and_add_up(objective, leaves, root, tmp_path):
    model = trained(root, objective, num_leaves=leaves)
    frame = hard_rows(model, 300)
    scores = predicted(model, frame, tmp_path, contributions=True)
    theirs = as_lightgbm(model, tmp_path).predict(with_categories(model, frame), pred_contrib=True)
    np.testing.assert_allclose(contributions_in(scores), theirs, rtol=1e-9, atol=1e-8)
    in_memory = model.contributions(frame)
    assert np.array_equal(in_memory.reshape(len(frame), -1), contributions_in(scores))
    np.testing.assert_allclose(in_memory.sum(axis=-1), model.predict(frame, raw=True), atol=1e-9)


def test_a_linear_model_gives_each_bin_its_centred_weight(root):
    model, frame = trained(root, "regression", learner="linear"), training_rows()[0]
    values, moved = model.contributions(frame), frame.assign(shop=frame["shop"].shift())
    change = model.predict(moved) - model.predict(frame)
    shop = model.features.index("shop")
    np.testing.assert_allclose(
        model.contributions(moved)[:, shop] - values[:, shop], change, atol=1e-8
    )
    assert abs(values[:, shop].mean()) < 0.01 * values[:, shop].std()


def test_they_are_shapley_values(tmp_path):
    """On a full grid the features are independent, so the definition needs only means."""
    grid = pd.DataFrame(np.indices((2, 2, 2, 2)).reshape(4, -1).T, columns=list("abcd"))
    target = np.random.default_rng(0).normal(size=len(grid))
    model = train_on(grid.assign(y=target), tmp_path, min_data_in_leaf=1)
    scores = pd.Series(model.predict(grid))

    def knowing(names):
        return (
            scores.groupby([grid[n] for n in names]).transform("mean") if names else scores.mean()
        )

    for position, name in enumerate(grid):
        others = [other for other in grid if other != name]
        expected = sum(
            (knowing([*known, name]) - knowing(known)) / (4 * math.comb(3, size))
            for size in range(4)
            for known in combinations(others, size)
        )
        np.testing.assert_allclose(model.contributions(grid)[:, position], expected, atol=1e-12)


def test_a_store_in_small_parts_gives_the_same_with_offsets_in_the_bias(root, tmp_path):
    model = trained(root, "regression", offset="prior")
    frame = training_rows(30_000, seed=2)[0].assign(y=0.0, prior=np.arange(30_000) / 7)
    whole = predicted(model, frame, tmp_path, contributions=True, raw=True, keep="prior")
    assert list(whole)[:3] == ["prior", "prediction", "contribution_size"]
    np.testing.assert_allclose(contributions_in(whole).sum(axis=1), whole["prediction"], atol=1e-9)
    like = root / "serving-regression-offset-prior" / "model.json"
    ootrain.convert(
        tmp_path / "rows.parquet", tmp_path / "rows.zarr", like=like, label="y", offset="prior"
    )
    options = {"contributions": True, "memory": "400MB", "threads": 3}
    ootrain.predict(model, tmp_path / "rows.zarr", tmp_path / "parts.csv", **options)
    parts = pyarrow.csv.read_csv(tmp_path / "parts.csv").to_pandas()
    assert np.array_equal(contributions_in(parts), contributions_in(whole))


def test_they_stream_within_the_memory_limit(tmp_path):
    """The output is larger than the limit."""
    rows, features = 190_000, [number(f"x{n}", 4) for n in range(300)]
    codes = np.arange(rows) % 4 + 1
    store = write_store(tmp_path, features, [codes] * len(features), label=codes)
    fit(store, num_iterations=1)
    code = (
        "import ootrain; from ootrain.machine import peak_memory_bytes;"
        f"ootrain.predict('model.json', {store.name!r}, 'why.parquet', contributions=True, "
        "memory='450MB'); print(peak_memory_bytes())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)) < 450e6
    assert pyarrow.parquet.read_metadata(tmp_path / "why.parquet").num_rows == rows


def test_names_never_clash_and_no_rows_give_a_header(tmp_path):
    frame = pd.DataFrame({"bias": np.arange(9.0), "y": np.arange(9.0)})
    model = train_on(frame, tmp_path)
    scores = predicted(model, frame[:0], tmp_path, contributions=True)
    assert list(scores) == ["prediction", "contribution_bias_", "contribution_bias"]
    kept = frame.assign(contribution_bias=1)
    with pytest.raises(ootrain.UsageError, match="would clash"):
        predicted(model, kept, tmp_path, contributions=True, keep="contribution_bias")
