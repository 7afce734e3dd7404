"""A table gives the same store whatever its format, however it is cut, on any machine."""

import csv
import gzip
import io
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from ootrain.budget import PROGRAM_BYTES
from tests.convert.converting import convert, runtime, shrink, stream, write, write_parquet

OPTIONS = {"label": "y", "weight": "w", "group": "g", "time": "t", "categorical": ("code",)}


def random_table(random, rows):
    def gapped(values):
        return pa.array(values, mask=random.random(rows) < random.choice([0, 0.1, 0.9]))

    words = np.array(["oak", "a,b", 'q"q', "x\ny", "größe", "NA", *(f"w{i}" for i in range(300))])
    return pa.table(
        {
            "double": gapped(random.normal(size=rows) * 10.0 ** random.integers(-9, 9)),
            "single": gapped(random.normal(size=rows).round(2).astype(np.float32)),
            "count": gapped(random.geometric(0.6, rows)),
            "flag": gapped(random.random(rows) < 0.5),
            "word": gapped(words[random.zipf(1.3, rows) % len(words)]),
            "code": gapped(random.zipf(1.2, rows) % 500 - 3),
            "day": gapped(random.integers(0, 20000, rows).astype("datetime64[D]")),
            "y": gapped(random.choice(["yes", "no", "maybe"], rows, p=[0.5, 0.498, 0.002])),
            "w": random.random(rows),
            "g": random.integers(0, 50, rows),
            "t": random.integers(0, 2**50, rows).astype("datetime64[us]"),
        }
    )


def as_csv(table, random):
    text = io.StringIO()
    quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item()
    delimiter, end = random.choice([",", "\t"]).item(), random.choice(["\n", "\r\n"]).item()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting)
    columns = [column.cast(pa.string()).to_pylist() for column in table.columns]
    writer.writerows([table.schema.names, *zip(*columns, strict=True)])
    return text.getvalue().encode()


def write_in_parts(table, folder, random):
    cuts = [0, *np.sort(random.integers(1, len(table), random.integers(0, 9))), len(table)]
    for number, (start, stop) in enumerate(pairwise(cuts)):
        part = table.slice(start, stop - start)
        if number and random.random() < 0.5:
            part = part.select(random.permutation(table.num_columns).tolist())
        match random.integers(3):
            case 0:
                write(folder / f"{number}.csv", as_csv(part, random))
            case 1:
                write(folder / f"{number}.csv.gz", gzip.compress(as_csv(part, random), 1))
            case _:
                group_rows = int(random.integers(20, 900))
                write_parquet(folder / f"{number}.parquet", part, row_group_size=group_rows)


@pytest.mark.parametrize("seed", range(10))
def test_a_random_table_gives_one_store(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    table = random_table(random, int(random.integers(1000, 2500)))
    options = OPTIONS | {"max_bin": 31, "max_categories": int(random.choice([20, 100, 10000]))}
    shrink(monkeypatch, block_bytes=10**6, sample_rows=int(random.choice([150, 400, 5000])))
    whole = convert(write_parquet(tmp_path / "whole.parquet", table), **options)
    for attempt in range(2):
        folder = tmp_path / f"parts{attempt}"
        write_in_parts(table, folder, random)
        shrink(monkeypatch, block_bytes=int(random.integers(3000, 30000)), batch_rows=256)
        threads = random.choice([1, 2, 3, 12]).item()
        run = runtime(PROGRAM_BYTES + random.choice([60, 900]) * 10**6, threads)
        cut = convert(folder, run=run, **options)
        assert cut.schema.to_json() == whole.schema.to_json()
        assert cut.fingerprint == whole.fingerprint
        assert cut.result.manifest.statistics == whole.result.manifest.statistics
    codes, roles, _ = stream(whole.schema, folder)
    assert codes == whole.codes
    np.testing.assert_equal(roles, whole.roles)


def test_a_head_that_suggests_too_many_rows_does_not_change_the_sample(tmp_path, monkeypatch):
    shrink(monkeypatch, slab_rows=8192, block_bytes=10**5, sample_rows=100)
    values = [*np.arange(17000) % 10, *range(1000)]
    pads = [""] * 17000 + ["p" * 600] * 1000
    rows = "".join(f"{value},{pad}\n" for value, pad in zip(values, pads, strict=True))
    text = convert(write(tmp_path / "a.csv", "x,pad\n" + rows), ignore=("pad",))
    assert text.fingerprint == convert(write_parquet(tmp_path / "b", {"x": values})).fingerprint
