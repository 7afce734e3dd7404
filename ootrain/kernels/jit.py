"""How kernels are compiled, and where the compiled code is kept."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba


@cache
def _cache_folder() -> Path:
    """Numba's own key leaves out compile flags and other files, so the folder's name has them."""
    here = Path(__file__)
    shared = here.read_bytes() + here.with_name("intrinsics.py").read_bytes()
    key = hashlib.sha256(shared + repr(numba.config.BOUNDSCHECK).encode()).hexdigest()[:16]
    return Path(os.environ.get("NUMBA_CACHE_DIR") or Path.home() / ".cache" / "ootrain") / key


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and cannot allocate."""
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_cache_folder())
    try:
        return numba.njit(
            nogil=True, cache=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False
        )(function)
    finally:
        numba.config.CACHE_DIR = users_folder


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. LLVM inlines it into them."""
    return numba.njit(
        error_model="numpy",
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,
    )(function)
