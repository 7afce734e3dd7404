import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr

from ootrain.schema import Column, Schema
from ootrain.store.layout import choose_slab_rows
from ootrain.store.manifest import LabelSummary
from ootrain.store.reader import is_store, open_store
from tests.store.builders import (
    SCHEMA,
    assert_holds,
    assert_store_holds,
    make_columns,
    read_columns,
    write_store,
)

COLUMNS = make_columns(10_000)


@pytest.mark.parametrize("rows", [1, 4095, 4096, 4097, 10_000])
def test_a_store_gives_back_what_was_written(rows, tmp_path):
    assert_store_holds(write_store(tmp_path / "s", COLUMNS, rows), COLUMNS, rows)
    assert [path.name for path in tmp_path.iterdir()] == ["s"]


@pytest.mark.filterwarnings("error")
def test_plain_zarr_reads_it(tmp_path):
    schema = Schema(SCHEMA.features[:4], SCHEMA.roles)  # leaves a slot of the last block empty
    group = zarr.open(write_store(tmp_path / "s", COLUMNS, schema=schema), mode="r")
    assert sorted(group) == ["categories", "label", "numbers", "time"]
    assert group.attrs["ootrain"]["content"]["rows"] == 10_000
    for array in ("numbers", "categories"):
        expected = [COLUMNS[name] for name in group[array].attrs["ootrain_columns"]]
        np.testing.assert_array_equal(group[array][:], expected)
    for role in ("label", "time"):
        np.testing.assert_array_equal(group[role][:], COLUMNS[role])


def test_columns_left_out_are_not_read(tmp_path):
    path = write_store(tmp_path / "s", COLUMNS)
    for unwanted in [*path.glob("label/c.*"), *path.glob("categories/c.*")]:
        unwanted.unlink()
    wanted = Schema((SCHEMA.features[4], SCHEMA.features[0]), {})
    with open_store(path) as store:
        columns = read_columns(store, wanted)
        assert 10_000 < store.bytes_read < 16_000
    assert list(columns) == ["few", "dense"]
    np.testing.assert_array_equal(columns["few"], COLUMNS["few"])
    np.testing.assert_array_equal(columns["dense"], COLUMNS["dense"])


def test_threads_share_a_store(tmp_path):
    with open_store(write_store(tmp_path / "s", COLUMNS)) as store, ThreadPoolExecutor(4) as pool:
        assert_holds(store, COLUMNS, 10_000)
        once = store.bytes_read
        list(pool.map(lambda _: assert_holds(store, COLUMNS, 10_000), range(12)))
        assert store.bytes_read == 13 * once


def test_the_fingerprint_follows_the_content_alone(tmp_path):
    changed = COLUMNS | {"few": np.r_[COLUMNS["few"][:-1], COLUMNS["few"][-1] ^ 1]}
    fingerprints = []
    for name, columns in (("a", COLUMNS), ("b", COLUMNS), ("c", changed)):
        with open_store(write_store(tmp_path / name, columns)) as store:
            fingerprints.append(store.fingerprint)
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_labels_are_summarised(tmp_path):
    labels = COLUMNS["label"]
    with open_store(write_store(tmp_path / "s", COLUMNS)) as store:
        counts = {0.0: (labels == 0).sum(), 1.0: (labels == 1).sum()}
        assert store.manifest.label == LabelSummary(np.isnan(labels).sum(), 0.0, 1.0, counts)
    many = np.r_[np.arange(9_999) // 9, np.inf]  # no slab alone has more than 1,000
    with open_store(write_store(tmp_path / "t", COLUMNS | {"label": many})) as store:
        assert store.manifest.label == LabelSummary(0, 0.0, np.inf, None)


@pytest.mark.parametrize(
    ("features", "rows"), [(8, 262_144), (88, 131_072), (2000, 8192), (9000, 4096)]
)
def test_slabs_shrink_as_rows_widen(features, rows, monkeypatch):
    monkeypatch.undo()
    schema = Schema(tuple(Column(str(i)) for i in range(features)), {"label": Column("y")})
    assert choose_slab_rows(schema) == rows


@pytest.mark.parametrize("bins", [255, 63, 15])
def test_codes_take_only_the_bits_they_need(bins, tmp_path, monkeypatch):
    monkeypatch.undo()
    schema = Schema(tuple(Column(name, edges=np.arange(bins - 1.0)) for name in "abcd"), {})
    path = write_store(tmp_path / "s", make_columns(2**18, schema), schema=schema)
    with open_store(path) as store:
        assert store.size_bytes() * 8 / (4 * 2**18) <= bins.bit_length() + 0.2


def test_only_our_stores_count_as_stores(tmp_path):
    zarr.open_group(tmp_path / "theirs", mode="w")
    path = write_store(tmp_path / "s", COLUMNS)
    (path / "zarr.json").unlink()
    assert is_store(path)
    assert not any(map(is_store, [tmp_path, tmp_path / "theirs", tmp_path / ("x" * 999)]))


def test_reading_and_writing_need_no_zarr():
    code = "import sys, ootrain.store.writer, ootrain.store.verify; print('zarr' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
