import io
import os
import sys
import threading

import pytest

from ootrain.errors import OotrainError
from ootrain.tables.sources import expand_inputs
from tests.convert.converting import convert, refusal, write, write_parquet


def test_many_files_are_one_table_matched_by_name(tmp_path):
    folder = tmp_path / "data"
    write(folder / "year=2023/shop=a%2Fb/0.csv", "x,y\n1,10\n")
    write(folder / "year=2023/shop=c/1.csv", "y,x\n11,2.5\n")
    write(folder / "year=2023/shop=c/2.csv", "")
    write(folder / "year=2023/shop=c/3.csv", "x,y\n")
    write_parquet(folder / "year=2024/shop=c/part-0", {"y": [12], "x": [3]})
    write_parquet(folder / "year=2024/shop=c/part-1.parquet", {"other": []})
    write_parquet(folder / "year=2025/shop=__HIVE_DEFAULT_PARTITION__/p", {"x": [0.5], "y": [13]})
    write(folder / "_SUCCESS", "done")
    write(folder / "year=2024/.part-0.crc", "\0")
    for given in (folder, f"{folder}/*"):
        stored = convert(given, output=tmp_path / "store", overwrite=True, label="y")
        assert stored.roles["label"] == [10, 11, 12, 13]
        assert stored.codes["x"] == [2, 3, 4, 1]
        assert stored.codes["year"] == [1, 1, 2, 3]
        assert stored.words("shop") == ["a/b", "c", "c", None]


def test_every_file_that_lacks_a_column_is_named_at_once(tmp_path):
    write(tmp_path / "a.csv", "x,size,y\n1,2,3\n")
    write(tmp_path / "b.csv", "size,y\n1,2\n")
    write_parquet(tmp_path / "c.parquet", {"x": [1], "y": [2]})
    message = refusal(tmp_path / "*", label="y")
    assert "b.csv has no column 'x'" in message
    assert "c.parquet has no column 'size'" in message


def test_misspelt_columns_get_the_nearest_names(tmp_path):
    path = write(tmp_path / "a.csv", "price,Colour,target\n1,a,0\n")
    message = refusal(path, label="targt", categorical=("colour",))
    assert "Did you mean 'target'?" in message
    assert "Did you mean 'Colour'?" in message


def test_a_name_that_looks_like_a_glob_is_that_file(tmp_path):
    write(tmp_path / "data1.csv", "x,y\n0,1\n")
    assert convert(write(tmp_path / "data[1].csv", "x,y\n0,2\n"), label="y").roles["label"] == [2]


def test_a_file_named_twice_counts_once(tmp_path):
    path = write(tmp_path / "a.csv", "x\n1\n")
    assert expand_inputs([str(path), str(tmp_path)]) == [str(path)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("s3://bucket/a.csv", "is a URL"), ("nothing-*.csv", "No file or folder matches")],
)
def test_what_is_not_a_local_file_is_refused(name, expected):
    with pytest.raises(OotrainError, match=expected):
        expand_inputs([name])


def test_other_formats_are_refused_by_name(tmp_path):
    assert "Excel format" in refusal(write(tmp_path / "a.xlsx", "x,y\n1,2\n"))
    assert "LibSVM format" in refusal(write(tmp_path / "a.libsvm.gz", "x"))
    write(tmp_path / "delta/_delta_log/0.json", "{}")
    assert "Delta table" in refusal(tmp_path / "delta")
    assert "is a store" in refusal(convert(write(tmp_path / "b.csv", "x\n1\n")).path)


def test_standard_input_is_read_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x,y\n1,5\n2,6\n")))
    assert convert("-", output=tmp_path / "store", label="y").roles["label"] == [5, 6]
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_a_named_pipe_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    feeder = threading.Thread(target=(tmp_path / "pipe").write_text, args=["x,y\n1,5\n"])
    feeder.start()
    assert convert(tmp_path / "pipe", label="y").roles["label"] == [5]
    feeder.join()
