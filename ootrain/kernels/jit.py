"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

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


def entry_address(compiled: Any, *arguments: Any) -> int:
    """Where `call_kernel` finds a kernel that returns nothing, for arguments of these types."""
    signature = tuple(map(numba.typeof, arguments))
    compiled.compile(signature)
    result = compiled.overloads[signature]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


@intrinsic
def call_kernel(_context: Any, address: Any, arguments: Any) -> Any:
    """Calling by name would compile the kernel again into its caller, in much more memory."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        convention, kinds = context.call_conv, arguments.types
        kind = convention.get_function_type(types.none, kinds)
        callee = builder.inttoptr(values[0], kind.as_pointer())
        given = cgutils.unpack_tuple(builder, values[1])
        status, _ = convention.call_function(builder, callee, types.none, kinds, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(types.int64, arguments), generate
