import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from ootrain.convert import memory
from ootrain.scratch import ScratchFile
from tests.convert.converting import convert, refusal, shrink, write, write_parquet

NUMBERS = {
    "decimal": (pa.array([Decimal("0.10"), None, Decimal("-7.35")]), [0.1, -7.35]),
    "boolean": (pa.array([True, None, False]), [1, 0]),
    "float16": (pa.array(np.array([1.5, np.nan, -2], np.float16)), [1.5, -2]),
    "uint64": (pa.array([2**63, None, 1], pa.uint64()), [2**63, 1]),
    "int8": (pa.array([1, None, -3], pa.int8()), [1, -3]),
    "dictionary": (pa.array([4.5, None, 2.0]).dictionary_encode(), [4.5, 2]),
    "date": (pa.array([dt.date(1970, 1, 3), None, dt.date(1969, 12, 31)]), [172800, -86400]),
    "nanoseconds": (pa.array([1500000999, None, 0], pa.timestamp("ns", "Asia/Tokyo")), [1.5, 0]),
    "time of day": (pa.array([dt.time(1), None, dt.time(0, 0, 5)], pa.time32("s")), [3600, 5]),
    "duration": (pa.array([2500, None, 1], pa.duration("ms")), [2.5, 0.001]),
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_a_typed_column_is_read_as_its_values(tmp_path, kind):
    array, expected = NUMBERS[kind]
    stored = convert(write_parquet(tmp_path / "a.parquet", {"x": array, "y": array}), label="y")
    np.testing.assert_array_equal(stored.roles["label"], [expected[0], np.nan, expected[1]])
    assert stored.codes["x"] == [2, 0, 1]


def test_int96_reaches_past_the_range_of_nanoseconds(tmp_path):
    times = pa.array([dt.datetime(9999, 1, 1), dt.datetime(1970, 1, 2)], pa.timestamp("us"))
    columns = {"x": [1, 2], "t": times}
    path = write_parquet(tmp_path / "a.parquet", columns, use_deprecated_int96_timestamps=True)
    assert convert(path, time="t").roles["time"] == times.cast(pa.int64()).to_pylist()


@pytest.mark.parametrize(
    "kind",
    [
        pa.string(),
        pa.large_string(),
        pa.binary(),
        pa.binary(3),
        pa.dictionary(pa.int8(), pa.string()),
    ],
    ids=str,
)
def test_declared_text_stays_text_even_if_it_looks_like_numbers(tmp_path, kind):
    words = pa.array(["007", None, "7.0", "007"]).cast(kind)
    path = write_parquet(tmp_path / "a.parquet", {"x": words})
    assert convert(path).words("x") == ["007", None, "7.0", "007"]
    assert len(set(convert(path, numeric=("x",)).codes["x"]) - {0}) == 1


def test_a_column_of_nulls_takes_the_type_that_other_files_give(tmp_path):
    write_parquet(tmp_path / "0.parquet", {"x": [None], "n": [None], "t": [None]})
    write_parquet(tmp_path / "1.parquet", {"x": ["a"], "n": [1], "t": [dt.date(2024, 1, 1)]})
    stored = convert(tmp_path / "*.parquet")
    assert stored.words("x") == [None, "a"]
    assert [stored.codes[name][0] for name in "nt"] == [0, 0]
    assert stored.column("t").value_type == "timestamp"


def test_files_that_disagree_on_text_need_a_flag(tmp_path):
    write_parquet(tmp_path / "0.parquet", {"x": ["7", "b"]})
    write_parquet(tmp_path / "1.parquet", {"x": [7]})
    assert "--categorical" in refusal(tmp_path / "*.parquet")
    assert convert(tmp_path / "*.parquet", categorical=("x",)).words("x") == ["7", "b", "7"]


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.large_list(pa.int64())], ids=str)
def test_a_list_of_one_length_is_a_feature_for_each_element(tmp_path, kind):
    lists = pa.array([None, [1, 9], [2, None], [3, 8]], kind)
    path = write_parquet(tmp_path / "a.parquet", {"v": lists, "v.w": [4, 3, 2, 1]})
    assert convert(path).codes == {"v[0]": [0, 1, 2, 3], "v[1]": [0, 2, 0, 1], "v.w": [4, 3, 2, 1]}
    assert convert(path, ignore=("v",)).schema.names == ["v.w"]
    assert convert(path, features=("v",)).schema.names == ["v[0]", "v[1]"]


def test_other_nesting_is_refused_with_the_way_out(tmp_path):
    vector = {"type": 1, "size": 1, "indices": [0], "values": [1.0]}
    columns = {"v": [vector], "s": [{"a": 1}], "deep": [[[1]]], "x": [1]}
    path = write_parquet(tmp_path / "a.parquet", columns)
    vector, struct, deep = refusal(path).splitlines()[1:]
    assert "'v'" in vector and "vector_to_array" in vector
    assert "'s'" in struct and "--ignore" in struct
    assert "'deep'" in deep
    assert convert(path, ignore=("v..deep",)).schema.names == ["x"]
    ragged = write_parquet(tmp_path / "b.parquet", {"v": [[1, 2], [1, 2], [3]]})
    assert "row 3: column 'v' holds a list of 1 values" in refusal(ragged)
    even = write_parquet(tmp_path / "c.parquet", {"v": [[1, 2, 3]]})
    assert "one length" in refusal(ragged, even)


def test_bytes_that_are_not_text_are_refused(tmp_path):
    message = refusal(write_parquet(tmp_path / "a.parquet", {"id": [b"a", b"\xff"]}))
    assert "row 2" in message and "--ignore" in message


def test_small_files_are_read_together_and_blamed_apart(tmp_path, monkeypatch):
    shrink(monkeypatch, sample_rows=50)
    for part in range(30):
        rows = np.arange(part * 70, part * 70 + 70)
        weights = np.where(rows == 1500, -1, 1)
        write_parquet(tmp_path / f"data/k={part:02}/a.parquet", {"y": rows, "w": weights})
    stored = convert(tmp_path / "data", label="y", categorical=("k",))
    assert stored.roles["label"] == list(range(2100))
    assert stored.words("k") == [f"{row // 70:02}" for row in range(2100)]
    assert "k=21/a.parquet, row 31: column 'w'" in refusal(tmp_path / "data", weight="w")


def test_a_damaged_file_is_refused_by_name(tmp_path):
    columns = {"x": np.arange(1000.0)}
    whole = write_parquet(tmp_path / "a.parquet", columns, write_page_checksum=True).read_bytes()
    flipped = whole[:500] + bytes([whole[500] ^ 1]) + whole[501:]
    for content in (whole[:-20], flipped):
        assert "b.parquet cannot be read as Parquet" in refusal(
            write(tmp_path / "b.parquet", content)
        )


@pytest.mark.parametrize(("group_rows", "spills"), [(700, False), (6000, True)])
def test_row_groups_that_cannot_stay_open_give_the_same_store(
    tmp_path, monkeypatch, group_rows, spills
):
    shrink(monkeypatch, batch_rows=1024)
    random = np.random.default_rng(0)
    columns = {"x": random.normal(size=6000), "w": random.choice(["a", "b", "c"], 6000)}
    path = write_parquet(tmp_path / "a.parquet", columns, row_group_size=group_rows)
    roomy = convert(path)
    written, write_to_scratch = [], ScratchFile.append
    monkeypatch.setattr(memory, "_MOST_OPEN_BYTES", 0)
    monkeypatch.setattr(
        ScratchFile, "append", lambda *both: written.append(1) or write_to_scratch(*both)
    )
    assert convert(path).fingerprint == roomy.fingerprint
    assert roomy.words("w") == columns["w"].tolist()
    assert bool(written) == spills
