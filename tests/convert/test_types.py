"""How the values of a column decide its type, and what each type makes of them."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ootrain.convert import describe
from tests.convert.converting import convert, refusal, runtime, shrink, write, write_parquet


def column_file(tmp_path, cells, name="a.csv"):
    return write(tmp_path / name, "x,n\n" + "".join(f"{cell},0\n" for cell in cells))


def as_label(tmp_path, cells, **options):
    return convert(column_file(tmp_path, cells), label="x", **options).roles["label"]


def test_integers_then_a_fraction_are_one_numeric_column(tmp_path):
    assert as_label(tmp_path, [1] * 100_000 + [1.5])[-2:] == [1, 1.5]


def test_blanks_then_numbers_are_one_numeric_column(tmp_path):
    stored = convert(column_file(tmp_path, [""] * 100_000 + [4, 5]))
    assert stored.codes["x"][-3:] == [0, 1, 2]
    assert stored.statistics("x").missing == 100_000


@pytest.mark.parametrize("sample_rows", [None, 20], ids=["sampled", "missed by the sample"])
def test_a_word_among_numbers_is_an_error_that_says_where(tmp_path, monkeypatch, sample_rows):
    shrink(monkeypatch, sample_rows=sample_rows)
    path = column_file(tmp_path, [*range(3000), "oops", 1])
    message = refusal(path)
    assert "a.csv, line 3002: column 'x' holds 'oops'" in message
    assert "--categorical" in message and "--null-values" in message
    assert convert(path, null_values=("oops",)).codes["x"][-2] == 0
    assert convert(path, categorical=("x",)).words("x")[-3:] == ["2999", "oops", "1"]


def test_numbers_and_then_mostly_words_are_not_silently_text(tmp_path):
    path = column_file(tmp_path, [*range(200), *(f"w{i}" for i in range(500))])
    assert "line 202: column 'x' holds 'w0'" in refusal(path)


def test_the_faults_of_all_columns_come_in_one_message(tmp_path):
    rows = "1,2,3,1\n" * 20 + "one,2,3,1\n1,two,3,1\n1,2,3,-4\n"
    message = refusal(write(tmp_path / "a.csv", "a,b,c,w\n" + rows), weight="w")
    assert all(part in message for part in ("3 problems", "'one'", "'two'", "line 24", "'-4'"))


def test_words_for_missing_are_blanks_among_numbers_and_words_among_words(tmp_path, monkeypatch):
    shrink(monkeypatch, block_bytes=16)
    words = ["NA", "N/A", "null", "NaN", "?", " ?", "Null"] * 2
    rows = "".join(f"{word},{word}\n" for word in words) + "1,FR\n2,\n"
    stored = convert(write(tmp_path / "a.csv", "x,country\n" + rows))
    assert stored.codes["x"] == [0] * 14 + [1, 2]
    assert stored.words("country") == [word.strip() for word in words] + ["FR", None]


def test_a_null_value_that_is_a_number_matches_any_spelling_of_it(tmp_path):
    stored = convert(column_file(tmp_path, [-999, "-999.0", 1, 2]), null_values=("-999",))
    assert stored.codes["x"] == [0, 0, 1, 2]


def test_zero_blank_and_infinities_are_all_apart_in_csv_and_parquet(tmp_path):
    text = convert(column_file(tmp_path, ["-inf", 0, 2, 7, "inf", ""]))
    columns = {"x": [-np.inf, -0.0, 2, 7, np.inf, None], "n": [0] * 6}
    assert text.codes["x"] == [1, 2, 3, 4, 5, 0]
    assert np.isfinite(text.column("x").edges).all()
    assert convert(write_parquet(tmp_path / "a.parquet", columns)).fingerprint == text.fingerprint


def test_booleans_in_any_letter_case(tmp_path):
    stored = convert(column_file(tmp_path, ["TRUE", "false", "", "tRue", "NA"]))
    assert stored.column("x").value_type == "boolean"
    assert stored.codes["x"] == [2, 1, 0, 2, 0]


def test_hashes_that_look_like_numbers_stay_text(tmp_path):
    words = ["12e45678", "00012345", "12345", "ab12cd34", "0f3c9a7e", "9d0b11aa", "c0ffee00"]
    assert convert(column_file(tmp_path, words)).words("x") == words


def test_spellings_that_nearly_match_are_kept_apart_and_pointed_out(tmp_path):
    run = runtime()
    assert convert(column_file(tmp_path, ["oak", "Oak"]), run=run).words("x") == ["oak", "Oak"]
    assert "'Oak' and 'oak' in 'x'" in run.progress.notes[0]


def test_an_integer_category_has_one_level_however_it_is_written(tmp_path):
    column_file(tmp_path, [7, "007", 1234567890123456789, "NA", "1.50"], "0.csv")
    column_file(tmp_path, ["7.0", "-3.00", 1234567890123456788], "1.csv")
    write_parquet(tmp_path / "2.parquet", {"x": [7.0, 1.5, np.nan], "n": [0] * 3})
    write_parquet(tmp_path / "3.parquet", {"x": [-3, 1234567890123456789], "n": [0] * 2})
    stored = convert(tmp_path / "?.*", categorical=("x",))
    big = "1234567890123456789"
    assert stored.words("x") == [
        *("7", "007", big, None, "1.5", "7", "-3", big[:-1] + "8", "7", "1.5", None, "-3", big)
    ]
    assert len(stored.column("x").levels) == 6


NOON = dt.datetime(2024, 3, 5, 12, tzinfo=dt.UTC).timestamp()


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("2024-03-05T12:00:00Z", NOON),
        ("2024-03-05 12:00", NOON),
        ("2024-03-05 14:00:00+02:00", NOON),
        ("2024-03-05 07:00:00 -0500", NOON),
        ("2024-03-05 12:00:00.250000999 UTC", NOON + 0.25),
        ("2024/3/5 9:00", NOON - 3 * 3600),
        ("2024.03.05", NOON - 12 * 3600),
        ("1:30:00", 5400),
    ],
)
def test_times_are_seconds_since_1970(tmp_path, cell, seconds):
    assert as_label(tmp_path, [cell]) == [seconds]
    assert as_label(tmp_path, [cell, "1970-01-02"]) == [seconds, 86400]


@pytest.mark.parametrize(
    ("cell", "date_format"),
    [
        ("05/03/2024 12:00", "%d/%m/%Y"),
        ("3/5/24 12:00:00", "%m/%d/%y"),
        ("05.03.2024 12:00", "%d.%m.%Y"),
        ("5 Mar 2024 12:00", "%d %b %Y"),
    ],
)
def test_day_and_month_are_never_guessed(tmp_path, cell, date_format):
    message = refusal(column_file(tmp_path, [cell]))
    assert "line 2" in message and "--date-format" in message
    assert as_label(tmp_path, [cell, "1970-01-02"], date_format=date_format) == [NOON, 86400]


def test_dates_are_the_same_from_csv_and_parquet_in_any_zone(tmp_path):
    text = convert(column_file(tmp_path, ["2024-03-05T13:00+01:00", "2024-03-05T11:00Z", ""]))
    times = pa.array([int(NOON), int(NOON) - 3600, None], pa.timestamp("s", "America/Lima"))
    typed = convert(write_parquet(tmp_path / "a.parquet", {"x": times, "n": [0] * 3}))
    assert text.codes["x"] == [2, 1, 0]
    assert typed.fingerprint == text.fingerprint


def test_dates_and_booleans_can_be_categories(tmp_path):
    path = write(tmp_path / "a.csv", "d,b\n2024-01-02,TRUE\n2024/01/02,true\n2024-01-03 04:05,\n")
    stored = convert(path, categorical=("d", "b"))
    assert stored.words("d") == ["2024-01-02", "2024-01-02", "2024-01-03 04:05:00"]
    assert stored.words("b") == ["true", "true", None]


def test_every_role_is_stored_and_is_no_feature(tmp_path):
    rows = "1,stay,0.5,-1,2,u1,1700000000000000001\n2,,1,0,1,u2,5.0\n3,churn,0,1,1,u1,-7\n"
    path = write(tmp_path / "a.csv", "x,y,w,o,e,g,t\n" + rows)
    stored = convert(path, label="y", weight="w", offset="o", exposure="e", group="g", time="t")
    assert stored.schema.names == ["x"]
    assert stored.schema.roles["label"].levels == ("churn", "stay")
    np.testing.assert_array_equal(stored.roles["label"], [1, np.nan, 0])
    assert stored.statistics("y").missing == 1
    assert [stored.roles[role] for role in ("weight", "offset", "exposure", "time")] == [
        *([0.5, 1, 0], [-1, 0, 1], [2, 1, 1], [1700000000000000001, 5, -7])
    ]
    first, second, third = stored.roles["group"]
    assert first == third != second


@pytest.mark.parametrize(
    ("role", "cell", "shown"),
    [
        ("weight", "-2", "'-2'"),
        ("weight", "", "a blank"),
        ("offset", "inf", "'inf'"),
        ("exposure", "0", "'0'"),
        ("group", "", "a blank"),
        ("time", "", "a blank"),
        ("time", "1.5", "'1.5'"),
    ],
)
def test_a_value_that_a_role_cannot_take_is_named(tmp_path, role, cell, shown):
    message = refusal(column_file(tmp_path, [1, cell]), **{role: "x"})
    assert f"line 3: column 'x' holds {shown}" in message


@pytest.mark.parametrize("sample_rows", [None, 2], ids=["sampled", "missed by the sample"])
def test_too_many_classes_are_refused(tmp_path, monkeypatch, sample_rows):
    shrink(monkeypatch, sample_rows=sample_rows)
    monkeypatch.setattr(describe, "MOST_CLASSES", 5)
    monkeypatch.setattr("ootrain.convert.encoder.MOST_CLASSES", 5)
    assert "--label" in refusal(column_file(tmp_path, "abcdefgh"), label="x")


def test_thousands_are_not_taken_for_a_fraction_in_times_and_codes(tmp_path):
    path = write(tmp_path / "a.csv", "t\tcode\n1.000\t1.000\n2\t1\n3\t1000\n")
    stored = convert(path, time="t", categorical=("code",), decimal=",")
    assert stored.roles["time"] == [1000, 2, 3]
    assert stored.words("code") == ["1000", "1", "1000"]
    assert "line 2" in refusal(column_file(tmp_path, ['"1,000"', 2]), time="x")


def test_a_word_that_only_holds_a_boolean_is_none(tmp_path):
    assert "'-true'" in refusal(column_file(tmp_path, ["true", "false"] * 10 + ["-true"]))


@pytest.mark.parametrize("cell", ["31/02/2024", "2024-02-31"])
def test_a_day_that_does_not_exist_is_refused(tmp_path, cell):
    path = column_file(tmp_path, ["29/02/2024"] * 20 + [cell])
    assert f"line 22: column 'x' holds '{cell}'" in refusal(path, date_format="%d/%m/%Y")


def test_a_pandas_index_is_no_feature_unless_it_is_named(tmp_path):
    path, index = tmp_path / "a.parquet", "__index_level_0__"
    pd.DataFrame({"x": [1.0, 2.0, 3.0]}, index=[7, 2, 9]).to_parquet(path)
    assert list(convert(path).codes) == ["x"]
    assert list(convert(path, numeric=(index,)).codes) == ["x", index]
