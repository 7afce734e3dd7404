"""Files from real writers, in the folder that OOTRAIN_TEST_DATA names."""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tests.convert.converting import convert, stream

pytestmark = pytest.mark.skipif("OOTRAIN_TEST_DATA" not in os.environ, reason="needs real data")
FORMATS = Path(os.environ.get("OOTRAIN_TEST_DATA", "absent")) / "formats"
SPARK_MICROSECONDS = [
    *(1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000),
    *(None, 9089380393200000000),
]


def expected_table(path):
    listing = path.with_name(f"{path.stem}_expect.csv")
    if path.stem == "int96_from_spark":
        return pa.table({"a": pa.array(SPARK_MICROSECONDS, pa.timestamp("us"))})
    table = pq.read_table(path)
    if not listing.exists():
        return table
    options = pyarrow.csv.ConvertOptions(column_types=table.schema, strings_can_be_null=True)
    names = pyarrow.csv.ReadOptions(column_names=table.schema.names, skip_rows=1)
    return pyarrow.csv.read_csv(listing, names, convert_options=options)


def as_numbers(column):
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return np.array([np.nan if v is None else v / 1e6 for v in column.to_pylist()])
    return np.array([np.nan if value is None else float(value) for value in column.to_pylist()])


@pytest.mark.parametrize("path", sorted(FORMATS.glob("parquet/*.parquet")), ids=lambda p: p.stem)
def test_a_parquet_file_is_read_as_its_values(tmp_path, path):
    expected, stored = expected_table(path), convert(path, output=tmp_path / "s", max_bin=4095)
    assert stored.schema.names == expected.schema.names
    for feature, column in zip(stored.schema.features, expected.columns, strict=True):
        if feature.categorical:
            words = [word and word.strip() for word in column.cast(pa.string()).to_pylist()]
            assert stored.words(feature.name) == [word or None for word in words]
            continue
        numbers = as_numbers(column)
        codes = np.where(np.isnan(numbers), 0, 1 + feature.edges.searchsorted(numbers))
        assert stored.codes[feature.name] == codes.tolist()
        distinct = len(np.unique(numbers[codes > 0]))
        assert len(set(codes) - {0}) >= min(distinct, 4000)


@pytest.mark.parametrize("path", sorted(FORMATS.glob("csv-spectrum/csvs/*")), ids=lambda p: p.stem)
def test_a_csv_file_is_read_as_its_values(tmp_path, path):
    expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_text())
    names = tuple(expected[0])
    stored = convert(path, output=tmp_path / "s", categorical=names)
    kept = stream(stored.schema, path, keep=names)[2]
    for name in names:
        cells = [row[name] or None for row in expected]
        assert stored.words(name) == kept[name].to_pylist() == cells
