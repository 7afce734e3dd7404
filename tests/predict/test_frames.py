import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ootrain
from tests.export.models import hard_rows, predicted, train_on, trained, with_categories


@pytest.fixture
def model(tmp_path_factory):
    return trained(tmp_path_factory.getbasetemp(), "binary")


def in_pieces(frame):
    table = pa.Table.from_pandas(frame)
    return pa.concat_tables([table[:7], table[7:7], table[7:]])


KINDS = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.astype({"size": "Float64", "tree": "string"}),
    "categories": lambda frame: frame.astype({"tree": "category", "shop": "category"}),
    "reordered": lambda frame: frame[frame.columns[::-1]].assign(extra=[[{}]] * len(frame)),
    "arrow": in_pieces,
    "batch": pa.RecordBatch.from_pandas,
    "polars": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(frame).cast({"tree": pl.Categorical}),
    "polars views": lambda frame: pa.table(pl.from_pandas(frame).cast({"tree": pl.Categorical})),
    "dict": lambda frame: pa.Table.from_pandas(frame).to_pydict() | {"extra": object()},
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_scores_as_a_file_does(kind, model, tmp_path):
    frame = hard_rows(model)
    expected = predicted(model, frame, tmp_path)["prediction"].to_numpy()
    for rows in (len(frame), 9, 1, 0):
        assert np.array_equal(model.predict(KINDS[kind](frame[:rows])), expected[:rows])


def test_threads_parts_and_pickling_change_nothing(model, tmp_path):
    frame = with_categories(model, hard_rows(model, 70_000))
    expected = predicted(model, frame, tmp_path, raw=True)["prediction"]
    assert np.array_equal(model.predict(frame, raw=True, threads=1), expected)
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(copy.predict(frame, raw=True, threads=3), expected)


@pytest.mark.parametrize(("objective", "leaves"), [("regression", 300), ("multiclass", 8)])
def test_a_few_rows_score_as_they_do_among_many(objective, leaves, tmp_path_factory):
    model = trained(tmp_path_factory.getbasetemp(), objective, num_leaves=leaves)
    frame = hard_rows(model)
    expected = model.predict(frame, threads=1)
    for rows in (2, 45, 130):
        assert np.array_equal(model.predict(frame[:rows], threads=2), expected[:rows])


def test_dates_lists_and_null_values(tmp_path):
    days = pd.date_range("2024-01-01", periods=40)
    lists, codes = [[day % 3, day % 5] for day in range(40)], [-999, 1, 2, 3] * 10
    target = [day / 9 + day % 5 + 5 * (day % 4 in (0, 3)) for day in range(40)]
    frame = pd.DataFrame({"day": days, "pair": lists, "code": codes, "y": target})
    model = train_on(frame, tmp_path, null_values="-999")
    expected = predicted(model, frame, tmp_path)["prediction"]
    as_text = frame.assign(day=days.strftime("%Y-%m-%d"), code=frame["code"].replace(-999, None))
    for table in (frame, as_text, pl.from_pandas(frame)):
        assert np.array_equal(model.predict(table), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.rename(columns={"size": "Size"}), "lacks 'size'.*Did you mean 'Size'"),
        (lambda frame: pl.from_pandas(frame).drop("tree"), "lacks 'tree'"),
        (lambda frame: frame.assign(size=[1, 2, "big"]), "position 2: column 'size' holds 'big'"),
        (lambda frame: frame.assign(size=[{"a": 1}] * 3), "'size' has the nested type"),
        (lambda frame: pd.concat([frame, frame["size"]], axis=1), "more than one column 'size'"),
        (lambda frame: frame.to_numpy(), "this is a ndarray"),
        (lambda frame: frame.iloc[0].to_dict(), "cannot be read as columns"),
    ],
)
def test_bad_tables_are_explained(change, message, model):
    with pytest.raises(ootrain.OotrainError, match=message):
        model.predict(change(hard_rows(model, 3)))


def test_a_respelt_category_is_warned_of_once(model):
    scorer, frame = pickle.loads(pickle.dumps(model)), hard_rows(model)
    known = next(f for f in model.schema.features if f.name == "tree").levels[0]
    with pytest.warns(UserWarning, match=f"the known category is '{known}'") as caught:
        found = [scorer.predict(frame.assign(tree=known.swapcase())) for _ in range(2)]
    assert len(caught) == 1
    assert np.array_equal(found[0], scorer.predict(frame.assign(tree=None)))


def test_a_wide_model_scores_single_floats_as_a_file_does_and_needs_every_column(tmp_path):
    numbers = np.random.default_rng(0).standard_normal((900, 130), np.float32)
    frame = pd.DataFrame(numbers).add_prefix("x").assign(y=numbers[:, 70] * numbers[:, 129])
    wide = ootrain.train(frame, tmp_path / "wide.json", label="y", num_iterations=2).model
    assert len(wide.features_to_read()) < 65
    expected = predicted(wide, frame, tmp_path)["prediction"].to_numpy()
    for rows in (900, 1):
        assert np.array_equal(wide.predict(frame[:rows]), expected[:rows])
    np.testing.assert_allclose(wide.contributions(frame).sum(axis=1), expected, atol=1e-9)
    unused = min({*wide.features} - {feature.name for feature in wide.features_to_read()})
    with pytest.raises(ootrain.OotrainError, match=unused):
        wide.predict(frame.drop(columns=unused))
