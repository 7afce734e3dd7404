"""Reading tables under a schema that is already fixed."""

from dataclasses import replace

import pyarrow as pa
import pytest

from ootrain.errors import OotrainError
from tests.convert.converting import convert, refusal, runtime, shrink, stream, write, write_parquet


@pytest.fixture
def schema(tmp_path):
    rows = "1,oak,7,no\n2,oak,7,no\n3,elm,8,yes\n-9,ash,9,no\n"
    path = write(tmp_path / "train.csv", "x,tree,code,y\n" + rows)
    return convert(path, label="y", categorical=("code",), null_values=("-9",)).schema


@pytest.fixture
def features(schema):
    return replace(schema, roles={})


def test_columns_are_matched_by_name_and_typed_as_before(tmp_path, features):
    path = write(tmp_path / "a.csv", "extra,code,tree,x\n?,8.0,oak,2.9\n!,55,yew,-9\n")
    run = runtime()
    assert stream(features, path, run=run)[0] == {"x": [3, 0], "tree": [1, 0], "code": [2, 0]}
    assert "1 in 'tree', 1 in 'code'" in run.progress.notes[0]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "is empty"),
        ("x,Tree,code,y\n1,oak,7,no\n", "has no column 'tree'. Did you mean 'Tree'?"),
        ("x,tree,code,y\n1,oak,7,no\nbig,oak,7,no\n", "line 3: column 'x' holds 'big'"),
        (
            "x,tree,code,y\n1,OAK,7,no\n1,ELM,7,no\n",
            "line 2: column 'tree' holds 'OAK'.* letter case",
        ),
        ("x,tree,code,y\n1,oak,7,no\n1,oak,7,maybe\n", "line 3.*'maybe'.*not among the classes"),
    ],
)
def test_what_cannot_be_scored_is_named(tmp_path, schema, content, expected):
    with pytest.raises(OotrainError, match=expected):
        stream(schema, write(tmp_path / "a.csv", content))


def test_kept_text_is_unchanged_even_if_it_is_a_feature(tmp_path, features, monkeypatch):
    shrink(monkeypatch)
    ids = [f"{row:05d}" for row in range(1999)] + ["1234567890123456789"]
    rows = "".join(f"{each},1.50,oak,7\n" for each in ids)
    path = write(tmp_path / "day=mon/a.csv", "id,x,tree,code\n" + rows)
    codes, _, kept = stream(features, path, keep=("x", "id", "day"))
    assert kept.to_pydict() == {"x": ["1.50"] * 2000, "id": ids, "day": ["mon"] * 2000}
    assert codes["x"] == [1] * 2000


def test_kept_parquet_columns_keep_their_types(tmp_path, features):
    table = pa.table(
        {
            "tree": pa.array(["elm", "oak"], pa.large_string()),
            "id": pa.array([2**64 - 1, 0], pa.uint64()),
            "raw": [b"\xff", b""],
            "nested": [{"a": [1]}, None],
            "x": pa.array([1, None], pa.float16()),
            "code": [7, 8],
        }
    )
    path = write_parquet(tmp_path / "a.parquet", table)
    codes, _, kept = stream(features, path, keep=("tree..code",))
    assert kept == table
    assert codes == {"x": [1, 0], "tree": [3, 1], "code": [1, 2]}
    text = write(tmp_path / "b.csv", "id,x,tree,code\n007,1,oak,7\n")
    both = stream(features, path, text, keep=("id",))[2]
    assert both["id"].to_pylist() == [str(2**64 - 1), "0", "007"]


def test_a_table_with_no_rows_gives_an_empty_slab(tmp_path, features):
    codes, _, kept = stream(features, write(tmp_path / "a.csv", "x,tree,code\n"), keep=("x",))
    assert codes["x"] == []
    assert kept.to_pydict() == {"x": []}


def test_like_keeps_bins_and_codes_and_may_add_levels(tmp_path, schema):
    path = write(tmp_path / "a.csv", "y,tree,x,code,more\nyes,yew,100,9,0\nno,elm,-9,7,0\n")
    stored = convert(path, like=schema)
    assert stored.codes == {"x": [3, 0], "tree": [4, 3], "code": [3, 1]}
    assert stored.roles["label"] == [1, 0]
    assert all(
        new.extends(old) for new, old in zip(stored.schema.features, schema.features, strict=True)
    )
    assert "--categorical would change 'x'" in refusal(path, like=schema, categorical=("x",))
    unlabelled = write(tmp_path / "b.csv", "x,tree,code\n1,oak,7\n")
    assert convert(unlabelled, like=schema).roles == {}
