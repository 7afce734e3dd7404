import datetime
from pathlib import Path

import pytest

from ootrain import machine
from ootrain.errors import UsageError
from ootrain.options import COMMAND_OPTIONS, RunOptions, StopOptions
from ootrain.progress import Progress
from ootrain.settings import Settings, checked, declared
from ootrain.units import format_duration, format_size


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("memory", "512MB", 512 * 10**6),
        ("memory", "512MiB", 512 * 2**20),
        ("memory", "1.5 gb", 15 * 10**8),
        ("memory", 10**9, 10**9),
        ("time_limit", "90m", 5400),
        ("time_limit", "1h30m", 5400),
        ("time_limit", "0.5", 0.5),
        ("ignore", '"cost, net",b', ("cost, net", "b")),
        ("ignore", '""', ("",)),
        ("ignore", ["a,b"], ("a,b",)),
        ("valid", "a,b.csv", ("a,b.csv",)),
        ("valid", [Path("a"), "b"], ("a", "b")),
        ("sample", "all", "all"),
        ("sample", "2e6", 2_000_000),
        ("seed", str(2**63 - 1), 2**63 - 1),
        ("max_depth", "-1", -1),
        ("positive_class", True, "true"),
        ("valid_from", datetime.date(2026, 3, 1), "2026-03-01"),
        ("init_model", "m.json", Path("m.json")),
    ],
)
def test_values_are_read_from_text_or_taken_as_they_are(name, given, expected):
    assert Settings("train", {name: given}).values == {name: expected}


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("memory", "lots", "--memory takes a size"),
        ("time_limit", "5 weeks", "--time-limit takes a duration"),
        ("time_limit", "0", "must be above 0"),
        ("num_leaves", "1", "--num-leaves must be at least 2"),
        ("num_leaves", 2.5, "a whole number"),
        ("num_leaves", True, "a whole number"),
        ("learning_rate", "nan", "takes a number"),
        ("holdout", 1, "must be below 1"),
        ("sample", "0.5", "auto, all or a number of rows"),
        ("ignore", '"open', "takes a list"),
        ("label", ["a", "b"], "one piece of text"),
        ("no_header", "false", "true or false"),
        ("num_leafs", 3, "Did you mean 'num_leaves'"),
    ],
)
def test_bad_values_are_refused_by_name(name, given, message):
    with pytest.raises(UsageError, match=message):
        Settings("train", {name: given})


@pytest.mark.parametrize("command", COMMAND_OPTIONS)
def test_every_default_passes_its_own_check(command):
    for option in declared(command).values():
        assert option.default is None or checked(option, option.default) == option.default


def test_sizes_and_durations_are_written_briefly():
    sizes = [format_size(size) for size in (999, 1000, 999_999, 1_234_567, 2e15)]
    assert sizes == ["999 bytes", "1 kB", "1 MB", "1.23 MB", "2,000 TB"]
    assert [format_duration(s) for s in (0.26, 59.99, 3725)] == ["0.3s", "1m00s", "1h02m"]


def test_defaults_respect_the_limits_of_any_enclosing_container(tmp_path, monkeypatch):
    inner = tmp_path / "pod" / "job"
    inner.mkdir(parents=True)
    (tmp_path / "membership").write_text("0::/pod/job\n")
    (inner / "memory.max").write_text("max\n")
    (inner.parent / "memory.max").write_text("200000000\n")
    (inner / "cpu.max").write_text("50000 100000\n")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    runtime = machine.make_runtime(RunOptions(), StopOptions(), Progress())
    assert (runtime.budget.limit_bytes, runtime.threads) == (100_000_000, 1)
