import pytest

from ootrain.errors import OotrainError, UsageError
from ootrain.schema import Column
from ootrain.tables.names import parse_time, resolve_names

KNOWN = ["c1", "c2", "c10", "a..b", "v[0]", "v[1]"]


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["c10", "c1", "c10"], ["c10", "c1"]),
        (["c1..c10"], ["c1", "c2", "c10"]),
        (["a..b"], ["a..b"]),
        (["v"], ["v[0]", "v[1]"]),
        ([], []),
    ],
)
def test_patterns(patterns, expected):
    assert resolve_names(patterns, KNOWN, "--ignore") == expected


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(OotrainError, match=r"--ignore: there is no column 'C2'. Did you mean 'c2'"):
        resolve_names(["C2"], KNOWN, "--ignore")


def test_times_are_microseconds_or_exact_integers():
    dates, counts = Column("t", "timestamp"), Column("t")
    assert parse_time("1970-01-02", dates) == 86_400_000_000
    assert parse_time("1970-01-01T01:00:00.000001+01:00", dates) == 1
    assert parse_time("1700000000000000001", counts) == 1700000000000000001
    for text, column in (("01/02/2024", dates), ("2024-01-01", counts)):
        with pytest.raises(UsageError, match="is not a time of the column 't'"):
            parse_time(text, column)
