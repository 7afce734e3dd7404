import os
import tempfile

import numpy as np
import pytest

from ootrain.kernels import cache
from ootrain.kernels.jit import kernel
from ootrain.kernels.notice import compile_listeners


def double(values):
    values[0] *= 2


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Count compilations, with no cache folder but those under `tmp_path`."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "chosen"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cache.cache_folder.cache_clear()
    counted = []
    compile_listeners.append(lambda: counted.append(1))
    yield counted
    compile_listeners.pop()
    cache.cache_folder.cache_clear()


def run_afresh():
    values = np.array([21.0])
    kernel(double)(values)
    assert values[0] == 42


def test_a_kernel_is_compiled_once_and_again_if_its_file_is_damaged(compilations):
    run_afresh()
    run_afresh()
    assert len(compilations) == 1
    (file,) = cache.cache_folder().iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    run_afresh()
    run_afresh()
    assert len(compilations) == 2


def test_without_a_home_the_cache_is_a_private_temporary_folder(compilations, tmp_path):
    (tmp_path / "chosen").touch()
    (tmp_path / "home").touch()
    assert cache.cache_folder() == tmp_path / f"ootrain-{os.getuid()}"
    assert cache.cache_folder().stat().st_mode & 0o077 == 0


def test_a_folder_that_others_can_write_to_is_never_used(compilations, tmp_path):
    (tmp_path / "home").touch()
    shared = tmp_path / "chosen" / "ootrain"
    shared.mkdir(parents=True)
    shared.chmod(0o777)
    (tmp_path / f"ootrain-{os.getuid()}").symlink_to(tmp_path / "chosen")
    run_afresh()
    assert cache.cache_folder() is None and not list(shared.iterdir())
