import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ootrain.errors import UsageError
from ootrain.tables.output import open_output

WORDS = ["007", 'say "a, b"', "two\nlines", None]
ROWS = pa.table({"id, kept": WORDS, "n": [2**63 - 1, 1, None, 2], "p": [0.1, 1 / 3, 1e-30, 2.0]})


def test_csv_is_quoted_only_where_it_must_be(tmp_path):
    with open_output(tmp_path / "a.csv", ROWS.schema) as write:
        write(ROWS.slice(0, 1))
        write(ROWS.slice(1).to_batches()[0])
    text = (tmp_path / "a.csv").read_text()
    assert text.startswith('"id, kept",n,p\n007,9223372036854775807,0.1\n')
    rows = list(csv.reader(text.splitlines(keepends=True)))[1:]
    assert [row[0] for row in rows] == [word or "" for word in WORDS]
    assert [float(row[2]) for row in rows] == ROWS["p"].to_pylist()


def test_parquet_keeps_types(tmp_path):
    with open_output(tmp_path / "a.parquet", ROWS.schema) as write:
        write(ROWS)
    assert pq.read_table(tmp_path / "a.parquet") == ROWS


def test_standard_output(capfd):
    with open_output("-", ROWS.select(["p"]).schema) as write:
        write(ROWS.select(["p"]).slice(0, 1))
    assert capfd.readouterr().out == "p\n0.1\n"


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_failure_leaves_the_earlier_output(tmp_path, name):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(KeyError), open_output(tmp_path / name, ROWS.schema) as write:
        write(ROWS)
        raise KeyError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_another_ending_is_refused(tmp_path):
    with (
        pytest.raises(UsageError, match="must end in"),
        open_output(tmp_path / "a.txt", ROWS.schema),
    ):
        pass
