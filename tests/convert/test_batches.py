import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ootrain
from tests.export.models import training_rows


def chunks_of(store):
    files = (path for path in store.rglob("*") if path.is_file() and path.suffix != ".json")
    return {path.relative_to(store): path.read_bytes() for path in files}


STREAMS = {
    "reader": lambda frame: pa.Table.from_pandas(frame).to_reader(100),
    "batches": lambda frame: iter(pa.Table.from_pandas(frame).to_batches(64)),
    "pandas": lambda frame: frame.set_axis(frame.index * 3 % 7).astype({"tree": "category"}),
    "pandas parts": lambda frame: [frame[:0], frame[:90], frame[90:][frame.columns[::-1]]],
    "duckdb": lambda frame: duckdb.from_df(frame).filter("whole >= 0"),
    "polars": lambda frame: pl.from_pandas(frame).cast({"tree": pl.Categorical}),
    "polars query": lambda frame: pl.from_pandas(frame).lazy().filter(pl.col("whole") >= 0),
}


@pytest.mark.parametrize("kind", STREAMS)
def test_a_stream_gives_the_store_that_a_file_gives(kind, tmp_path):
    frame, signal = training_rows(300)
    frame["y"] = signal
    frame.to_parquet(tmp_path / "rows.parquet")
    from_file = ootrain.convert(tmp_path / "rows.parquet", tmp_path / "a.zarr", label="y")
    streamed = ootrain.convert(STREAMS[kind](frame), tmp_path / "b.zarr", label="y")
    assert streamed.manifest.schema.to_json() == from_file.manifest.schema.to_json()
    assert chunks_of(tmp_path / "a.zarr") == chunks_of(tmp_path / "b.zarr") != {}
    assert {path.name for path in tmp_path.iterdir()} == {"rows.parquet", "a.zarr", "b.zarr"}


def test_training_from_a_frame(tmp_path):
    frame = training_rows(300)[0]
    frame.to_parquet(tmp_path / "rows.parquet")
    options = {"label": "whole", "num_iterations": 2}
    ootrain.train(tmp_path / "rows.parquet", tmp_path / "a.json", **options)
    model = ootrain.train(frame, tmp_path / "b.json", **options).model
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()
    assert (model.predict(frame) == ootrain.load(tmp_path / "a.json").predict(frame)).all()
    with pytest.raises(ootrain.UsageError, match="where paths are needed"):
        ootrain.evaluate(model, frame)


def test_a_stream_is_appended_once(tmp_path):
    first, second = pa.table({"x": [1, 2]}), pa.table({"x": [3]})
    rows = [ootrain.convert(t, tmp_path / "s", append=True).rows for t in (first, second, second)]
    assert rows == [2, 3, 3]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (
            [{"x": [1]}, {"x": [1.5]}],
            "row 2 of the stream has 'x' as double, and the first as int64",
        ),
        ([{"x": [True]}, {"x": [7]}], "'x' as int64, and the first as bool"),
        ([{"x": [1]}, {"z": [1]}], "other columns"),
        ([{"x": []}], "no rows in the stream"),
    ],
)
def test_bad_streams_are_explained(parts, message, tmp_path):
    with pytest.raises(ootrain.OotrainError, match=message):
        ootrain.convert(map(pa.table, parts), tmp_path / "s.zarr")
    assert not [*tmp_path.iterdir()]


def test_a_stream_that_fails_leaves_no_store(tmp_path):
    def query():
        yield pd.DataFrame({"x": [1, 2]})
        raise ConnectionError("the database went away")

    with pytest.raises(ConnectionError):
        ootrain.convert(query(), tmp_path / "s.zarr")
    with pytest.raises(ootrain.OotrainError, match="cannot be read from a dict"):
        ootrain.convert({"x": [1]}, tmp_path / "s.zarr")
    assert not [*tmp_path.iterdir()]
