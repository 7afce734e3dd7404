import shutil
from types import SimpleNamespace

import pytest

from scripts.faults.harness import COLUMN_OPTIONS, in_miniature, succeed, write_table


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A table, its store and a model, made once for a module whose tests run in miniature."""
    folder = tmp_path_factory.mktemp("made")
    with in_miniature():
        table = write_table(folder / "t.csv", 10_000)
        succeed("convert", table, "-o", folder / "s.zarr", *COLUMN_OPTIONS)
        succeed("train", folder / "s.zarr", "-o", folder / "m.json", "--num-iterations", 6)
        yield folder


@pytest.fixture
def work(made, tmp_path, monkeypatch):
    """The current folder holds copies of t.csv, s.zarr and m.json."""
    folder = tmp_path / "work"
    shutil.copytree(made, folder)
    monkeypatch.chdir(folder)
    return SimpleNamespace(folder=folder, names=lambda: sorted(p.name for p in folder.iterdir()))
