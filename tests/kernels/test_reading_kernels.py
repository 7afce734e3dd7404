"""The kernels that read tables, each beside a slow and obvious version."""

import csv
import io
import re

import numpy as np
import pytest

from ootrain.convert.edges import Binner
from ootrain.kernels import records
from ootrain.kernels.binning import choose_cuts, count_distinct
from ootrain.kernels.spellings import ABSENT, look_up
from ootrain.schema import Column, Schema
from ootrain.slab import Slab
from ootrain.tables import arrays
from ootrain.tables.spellings import level_keys, to_spellings
from ootrain.tables.values import Conventions


def scan(text, width):
    data = np.frombuffer(text.encode() + b'",\n' * 30, np.uint8).copy()
    ends, lines = np.zeros((2, len(text) + 1), np.int64)
    count, _, used, _, fault, _ = records.scan_records(
        data, len(text), ord(","), width, True, 1, ends, lines
    )
    return ends[:count].tolist(), lines[:count].tolist(), bool(fault) or used < len(text)


def scan_with_csv_module(text, width):
    lines = io.StringIO(text, newline="").readlines()
    reader, ends, starts, before = csv.reader(lines, strict=True), [], [], 0
    try:
        for row in reader:
            record = "".join(lines[before : reader.line_num])
            if len(row) == width:
                ends.append(len("".join(lines[: reader.line_num])))
                starts.append(before + 1)
            elif record.strip(",\r\n"):
                return ends, starts, True
            before = reader.line_num
    except csv.Error:
        return ends, starts, True
    return ends, starts, False


@pytest.mark.parametrize("seed", range(4))
def test_the_record_scan_agrees_with_the_csv_module(seed):
    random, faults = np.random.default_rng(seed), []
    pieces = ["a", "bc" * 20, ",", '"', "\n", "\r\n", "\r", ""]
    for _ in range(150):
        text, width = io.StringIO(), int(random.integers(2, 5))
        writer = csv.writer(text, lineterminator="\r\n")
        for _ in range(random.integers(1, 12)):
            writer.writerow("".join(random.choice(pieces, 2)) for _ in range(width))
        text = text.getvalue()
        at = random.integers(len(text))
        text = text[:at] + random.choice(pieces) + text[at:]
        assert scan(text, width) == scan_with_csv_module(text, width), repr(text)
        faults.append(scan(text, width)[2])
    assert 10 < sum(faults) < 140


@pytest.mark.parametrize("value_type", ["number", "text"])
def test_keys_are_equal_exactly_where_spellings_are(value_type):
    random = np.random.default_rng(0)
    pieces = ["0", "7", "10", ".", "-", " ", "e", "é", "999999999"]
    words = ["".join(random.choice(pieces, random.integers(5))) for _ in range(3000)]
    expected = [word.strip() for word in words]
    if value_type == "number":
        decimal = re.compile(r"-?\d+\.\d*")
        expected = [w.rstrip("0").rstrip(".") if decimal.fullmatch(w) else w for w in expected]
    rows, keys = np.arange(len(words)), level_keys(words, value_type).tolist()
    assert to_spellings(arrays.from_strings(words), rows, value_type, Conventions()) == expected
    assert len(set(keys)) == len(set(expected)) == len(set(zip(keys, expected, strict=True)))
    assert level_keys(["70", "-7", "0"], value_type).view(np.int64).tolist() == [70, -7, 0]


def test_the_hash_table_agrees_with_a_dictionary():
    random = np.random.default_rng(0)
    keys = random.permutation(200).astype(np.uint64)
    table = np.zeros(128, np.uint64), np.full(128, ABSENT, np.int32)
    look_up(keys[:120], np.arange(120, dtype=np.int32), *table, True)
    codes = np.empty(200, np.int32)
    look_up(keys, codes, *table, False)
    assert codes.tolist() == [*range(120), *[ABSENT] * 80]


@pytest.mark.parametrize("seed", range(3))
def test_cuts_use_every_bin_and_isolate_the_commonest_value(seed):
    random = np.random.default_rng(seed)
    for _ in range(100):
        counts = random.zipf(random.uniform(1.3, 4), random.integers(40, 400)).clip(1, 10**6)
        most_bins, commonest = int(random.integers(3, 40)), int(counts.argmax())
        cuts = np.empty(len(counts), np.int64)
        cuts = cuts[: choose_cuts(counts, commonest, most_bins, cuts)].tolist()
        assert cuts == sorted(set(cuts)) and most_bins - 3 <= len(cuts) < most_bins
        if counts[commonest] >= counts.sum() / most_bins:
            assert {commonest - 1, commonest} <= {-1, *cuts, len(counts) - 1}


@pytest.mark.parametrize("blanks", [0, 3])
@pytest.mark.parametrize("size", [0, 1, 500])
def test_counting_distinct_values_agrees_with_numpy(size, blanks):
    values = np.random.default_rng(0).normal(size=size).round(1)
    ordered, counts = np.sort([*values, *[np.nan] * blanks]), np.empty(size + blanks, np.int64)
    found = count_distinct(ordered, counts)
    np.testing.assert_equal(
        (ordered[:found], counts[:found]), np.unique(values + 0.0, return_counts=True)
    )


def test_binning_agrees_with_searchsorted():
    random = np.random.default_rng(0)
    all_edges = [
        *([], [0.0], [-1e308, 1e308], [0, 5e-324, 1e-323], [1e18, 1e18 + 256]),
        *(random.normal(size=254), np.exp(random.normal(size=4094) * 50)),
    ]
    features = tuple(Column(str(i), edges=np.unique(e) + 0.0) for i, e in enumerate(all_edges))
    edges = np.concatenate(
        [feature.edges[:: 1 + len(feature.edges) // 300] for feature in features]
    )
    values = np.concatenate([edges, *(np.nextafter(edges, way) for way in (-np.inf, np.inf))])
    values = np.append(values, [np.nan, np.inf, -np.inf])
    slab, order = Slab(Schema(features, {}), len(values) + 5), np.arange(len(features))[::-1].copy()
    blanks = Binner(features).write(np.tile(values, (len(features), 1)), order, slab, 5)[0]
    assert blanks.tolist() == [1] * len(features)
    for feature, codes in zip(features, slab.codes, strict=True):
        expected = np.where(np.isnan(values), 0, 1 + feature.edges.searchsorted(values))
        assert codes.tolist() == [0] * 5 + expected.tolist()


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.int32, np.uint8])
@pytest.mark.parametrize("rows", [1, 7, 512, 1501])
def test_binning_takes_any_type_and_finds_blanks_and_extremes(dtype, rows):
    random = np.random.default_rng(rows)
    values, present = (random.random(rows) * 200).astype(dtype), random.random(rows) < 0.8
    present[0] = True
    features = (Column("x", edges=np.arange(0.5, 200, 3)),)
    slab = Slab(Schema(features, {}), rows)
    seen = Binner(features).write(values[np.newaxis], np.array([0]), slab, 0, present)
    assert seen[:, 0].tolist() == [(~present).sum(), values[present].min(), values[present].max()]
    expected = present * (1 + features[0].edges.searchsorted(values))
    assert slab.codes[0].tolist() == expected.tolist()
