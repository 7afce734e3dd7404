"""CSV as people save it: the clean file's result, or a message that names the cause."""

import bz2
import gzip
import math

import pyarrow as pa
import pytest

from ootrain.tables import csv_file
from tests.convert.converting import convert, refusal, runtime, shrink, write

ROWS = [("x", "town", "y"), ("1.5", "Köln", "0"), ("-20.25", "Bonn", "1"), ("3", "Köln", "1")]


def spelt(delimiter=",", end="\n", rows=ROWS):
    return "".join(delimiter.join(row) + end for row in rows)


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


CLEAN = spelt()
SAME = {
    "tabs": (spelt("\t"), {}),
    "tab by name": (spelt("\t"), {"delimiter": "tab"}),
    "spaces by name": (spelt(" "), {"delimiter": "space"}),
    "bars": (spelt("|"), {}),
    "semicolons": (spelt(";"), {}),
    "decimal commas": (spelt(";").replace(".", ","), {}),
    "named decimal commas": (spelt("\t").replace(".", ","), {"decimal": ","}),
    "bom": ("\ufeff" + CLEAN, {}),
    "crlf": (spelt(end="\r\n"), {}),
    "cr": (spelt(end="\r"), {}),
    "no last line break": (CLEAN.rstrip(), {}),
    "blank lines": ("\n" + spelt(end="\n\n  \n"), {}),
    "empty rows": (",,\n" + spelt(end="\n,,\n"), {}),
    "spaces": (spelt(" , "), {}),
    "quotes": (spelt(rows=[[f'"{cell}"' for cell in row] for row in ROWS]), {}),
    "spaces and quotes": (spelt(", ", rows=[[f'"{cell}"' for cell in row] for row in ROWS]), {}),
    "title": ('Sales "report\n\n' + CLEAN, {"skip_rows": 1}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_variant_gives_the_clean_files_store(tmp_path, variant):
    content, options = SAME[variant]
    stored = convert(write(tmp_path / "a.csv", content), label="y", **options)
    assert stored.codes["x"] == [2, 1, 3]
    assert stored.words("town") == ["Köln", "Bonn", "Köln"]
    assert stored.fingerprint == convert(write(tmp_path / "b.csv", CLEAN), label="y").fingerprint


REFUSED = {
    "title": ("Sales report\n\n" + CLEAN, "line 1", "--skip-rows 2"),
    "padded title": ("Sales,,\n" + CLEAN, "line 1", "--skip-rows"),
    "separator line": ("sep=;\n" + spelt(";"), "line 1", "--skip-rows 1"),
    "no header": (spelt(rows=ROWS[1:]), "'y'", "--no-header"),
    "numbers for a header": ("1.5,2\n3,4\n", "line 1", "--no-header"),
    "spaces": (spelt(" "), "'y'", "--delimiter"),
    "two delimiters": ("x,y;z\n1,2;3\n", "line 1", "--delimiter"),
    "utf-16": (CLEAN.encode("utf-16"), "line 1", "--encoding"),
    "cp1252": (CLEAN.encode("cp1252"), "line 2", "--encoding"),
    "decimal commas": (spelt("\t").replace(".", ","), "line 2", "'1,5'", "--decimal"),
    "thousands": ('x,y\n"1,234",0\n5,1\n', "line 2", "--decimal"),
    "doubtful mark": ("x;y\n1.234;0\n5;1\n", "'1.234'", "--decimal"),
    "percentages": ("x,y\n5%,0\n7%,1\n", "line 2", "'5%'"),
    "short row": (CLEAN + "1,a\n" + "1,a,0\n", "line 5", "2 fields"),
    "long row": (CLEAN + '1,"a\nb",0\n1,a,0,9\n', "line 7", "4 fields"),
    "cut last line": (CLEAN + "1.5,Bo", "line 5", "2 fields"),
    "open quote": (CLEAN + '1,"a,0\n2,b,1\n', "line 5", "never closed"),
    "quote that swallows a row": (CLEAN + '1,"a,0\n2,"b",1\n', "line 5", "not closed"),
    "open quote in the header": ('x,"y\n1,2\n', "line 1", "never closed"),
    "repeated name": ("x,x,y\n1,2,3\n", "'x'", "more than once"),
    "libsvm": ("1 3:0.5 7:1\n0 2:1\n", "LibSVM"),
    "json": ('{"x": 1, "y": 0}\n', "JSON"),
    "no rows": ("x,y\n", "no rows"),
    "gzip by another name": (gzip.compress(CLEAN.encode(), mtime=0), ".gz"),
}


@pytest.mark.parametrize("variant", REFUSED)
def test_a_refusal_names_the_cause(tmp_path, variant):
    content, *expected = REFUSED[variant]
    message = refusal(write(tmp_path / "a.csv", content), label="y")
    assert all(part in message for part in expected), message
    assert not list(tmp_path.glob(".store*/*"))


def test_a_file_without_a_header_gets_numbered_columns(tmp_path):
    stored = convert(write(tmp_path / "a", spelt(rows=ROWS[1:])), label="c2", no_header=True)
    assert stored.codes["c0"] == [2, 1, 3]
    assert stored.roles["label"] == [0, 1, 1]


@pytest.mark.parametrize(
    ("cells", "decimal"), [(("1.234,5", "7", "12.000"), ","), (("1,234.5", "7", "12,000"), ".")]
)
def test_a_named_decimal_mark_settles_thousands(tmp_path, cells, decimal):
    path = write(tmp_path / "a.csv", "x;y\n" + "".join(f"0;{cell}\n" for cell in cells))
    assert convert(path, label="y", decimal=decimal).roles["label"] == [1234.5, 7, 12000]


def test_odd_names_round_trip(tmp_path):
    path = write(tmp_path / "a.csv", ',"cost, net",a/b,..,größe,"two\nlines",y\n0,1,2,3,4,5,6\n')
    assert convert(path, label="y").schema.names == [
        "",
        "cost, net",
        "a/b",
        "..",
        "größe",
        "two\nlines",
    ]
    assert convert(path, features=("cost", " net", "..")).schema.names == ["cost, net", ".."]


@pytest.mark.parametrize("block_bytes", [1, 7, 64, 65])
def test_quoted_text_survives_every_block_boundary(tmp_path, monkeypatch, block_bytes):
    shrink(monkeypatch, block_bytes=block_bytes)
    words = ["plain"] * 30 + ["a,b", 'say "hi"', "two\nlines", "1,x\r\n2,y", '"'] * 3
    quoted = ['"' + word.replace('"', '""') + '"' if word != "plain" else word for word in words]
    text = "n,word\r\n" + "".join(f"{row},{cell}\r\n" for row, cell in enumerate(quoted))
    stored = convert(write(tmp_path / "a.csv", text), label="n")
    assert stored.words("word") == words
    assert stored.roles["label"] == list(range(len(words)))


COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "zst": zstd}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_are_read_whole_or_refused(tmp_path, monkeypatch, suffix):
    shrink(monkeypatch)
    text = ("x,y\n" + "".join(f"{row * 7919 % 1000},{row}\n" for row in range(20000))).encode()
    packed = COMPRESSORS[suffix](text[:50000]) + COMPRESSORS[suffix](text[50000:])
    stored = convert(write(tmp_path / f"a.csv.{suffix}", packed), label="y")
    assert stored.roles["label"] == list(range(20000))
    for damaged in (packed[:-5], packed[: len(packed) * 3 // 4], b"junk" + packed):
        message = refusal(write(tmp_path / f"b.csv.{suffix}", damaged), label="y")
        assert f"b.csv.{suffix}, after line" in message
        assert "cut short or damaged" in message


def test_a_flipped_bit_in_gzip_is_caught_by_its_checksum(tmp_path):
    packed = bytearray(gzip.compress(b"x,y\n1,2\n3,4\n", compresslevel=0))
    packed[packed.index(b"3,4")] ^= 1
    assert "damaged" in refusal(write(tmp_path / "a.csv.gz", bytes(packed)))


def test_text_that_does_not_fit_its_encoding_is_refused(tmp_path):
    path = write(tmp_path / "a.csv", b"x,y\n\x81,1\n")
    assert "--encoding" in refusal(path, encoding="cp1252")
    assert "not an encoding" in refusal(path, encoding="klingon")


def test_a_record_past_the_limit_is_refused(tmp_path, monkeypatch):
    shrink(monkeypatch)
    monkeypatch.setattr(csv_file, "MOST_RECORD_BYTES", 10000)
    path = write(tmp_path / "a.csv", 'x,y\n1,2\n"3,4\n' + "5,6\n" * 10000)
    assert "line 3: the record is longer than the limit" in refusal(path)


def test_too_many_columns_are_refused(tmp_path):
    path = write(tmp_path / "a.csv", ",".join(f"c{i}" for i in range(100_001)) + "\n")
    assert "limit of 100,000" in refusal(path)


def test_ignored_columns_may_hold_anything(tmp_path):
    junk = b'x,junk,y\n1,\xff\xfe\x00,0\n2,"' + b"z\n" * 100_000 + b'",1\n'
    stored = convert(write(tmp_path / "a.csv", junk), label="y", ignore=("junk",))
    clean = convert(write(tmp_path / "b.csv", "x,y\n1,0\n2,1\n"), label="y")
    assert stored.fingerprint == clean.fingerprint


def test_an_empty_row_is_data_only_if_every_column_is_a_feature(tmp_path):
    path, run = write(tmp_path / "a.csv", "x,z\n1,2\n,\n\n3,\n"), runtime()
    assert convert(path).codes["x"] == [1, 0, 2]
    labels = convert(path, label="z", run=run).roles["label"]
    assert labels[0] == 2 and math.isnan(labels[1]) and len(labels) == 2
    assert "Skipped 1 empty row" in run.progress.notes[0]
    assert convert(write(tmp_path / "b.csv", 'x\r\n1\r\n\r\n""\r\n2\r\n')).codes["x"] == [
        1,
        0,
        0,
        2,
    ]
