import gzip

import numpy as np
import pytest

from ootrain.convert import estimate
from ootrain.errors import OotrainError
from ootrain.options import ColumnOptions, TextOptions
from tests.convert.converting import convert, runtime, shrink, write, write_parquet

ROWS = 60_000


def estimated(path):
    return estimate.estimate_store([str(path)], ColumnOptions(), TextOptions(), runtime())


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet"])
@pytest.mark.parametrize("exact", [True, False])
def test_an_estimate_is_near_what_converting_gives(tmp_path, monkeypatch, name, exact):
    shrink(monkeypatch, slab_rows=8192, block_bytes=2**19, sample_rows=4000, batch_rows=4096)
    monkeypatch.setattr(estimate, "_SURVEYED_BYTES", 10**9 * exact)
    random = np.random.default_rng(0)
    x, w = random.random(ROWS), random.choice(["a", "b", "c", ""], ROWS)
    text = ("x,w\n" + "".join(f"{a},{b}\n" for a, b in zip(x, w, strict=True))).encode()
    if name.endswith("parquet"):
        path = write_parquet(tmp_path / name, {"x": x, "w": w}, row_group_size=10_000)
    else:
        path = write(tmp_path / name, gzip.compress(text, 1) if name.endswith("gz") else text)
    guess, stored = estimated(path), convert(path)
    store_bytes = sum(file.stat().st_size for file in stored.path.rglob("*") if file.is_file())
    assert guess.rows == pytest.approx(ROWS, rel=0 if exact else 0.2)
    assert guess.store_bytes == pytest.approx(store_bytes, rel=0.2)
    assert guess.statistics["w"].missing == pytest.approx(ROWS / 4, rel=0.2)
    assert sorted(guess.schema.features[1].levels) == ["a", "b", "c"]
    assert guess.exact == exact == (guess.schema.features[0].extends(stored.column("x")))


def test_a_bad_value_in_an_excerpt_is_placed(tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "_SURVEYED_BYTES", 0)
    with pytest.raises(OotrainError, match="line 53: column 'x' holds 'oops'"):
        estimated(write(tmp_path / "a.csv", "x,y\n\n" + "1,2\n" * 50 + "oops,2\n"))
