"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

from ootrain.kernels.cache import KernelCache


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and cannot allocate."""
    options: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    compiled: Any = numba.njit(nogil=True, **options)(function)
    compiled._cache = KernelCache(function)
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. LLVM inlines it into them."""
    options: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **options)(function)
