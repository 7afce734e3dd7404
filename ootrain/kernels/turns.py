"""How threads share out the tasks of a kernel's steps, without the GIL.

Waking a thread can take longer than a step of a small tree. So helpers stay in the kernel until
they are dismissed, and the leader never waits for one to arrive, only for tasks that it has taken.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ootrain.kernels.intrinsics import I32, I64, address_of, call, pointer
from ootrain.kernels.jit import helper

# The board's words, a cache line apart: the step's tasks, those not taken and those not done.
_TASKS, _UNTAKEN, _UNDONE, DISMISSED, BOARD_WORDS = 0, 8, 16, 24, 32
# Some milliseconds, after which a waiting thread naps between looks.
_MOST_YIELDS, _NAP_MICROSECONDS = 8000, 100


def _atomic(operation: str) -> Any:
    @intrinsic
    def update(_context: Any, address: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            target = pointer(builder, arguments[0], I64)
            builder.atomic_rmw(operation, target, arguments[1], "acq_rel")

        return types.void(types.int64, types.int64), generate

    return update


_add, _set = _atomic("add"), _atomic("xchg")


@intrinsic
def _get(_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(pointer(builder, arguments[0], I64), "acquire", 8)

    return types.int64(types.int64), generate


@intrinsic
def _replace(_context: Any, address: Any, old: Any, new: Any) -> Any:
    """Whether the word still held `old`, and so now holds `new`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target = pointer(builder, arguments[0], I64)
        return builder.extract_value(
            builder.cmpxchg(target, *arguments[1:], "acq_rel", "acquire"), 1
        )

    return types.boolean(types.int64, types.int64, types.int64), generate


@intrinsic
def _yield(_context: Any) -> Any:
    """Waiting this way leaves the core to any thread that has work."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        call(builder, "sched_yield", I32)

    return types.void(), generate


@intrinsic
def _nap(_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        call(builder, "usleep", I32, I32(_NAP_MICROSECONDS))

    return types.void(), generate


@helper
def offer_tasks(board: np.ndarray, count: int) -> None:
    """The leader opens a step. Whoever takes one of its tasks sees all that the leader wrote."""
    board[_TASKS] = board[_UNDONE] = count
    _set(address_of(board) + 8 * _UNTAKEN, count)


@helper
def take_task(board: np.ndarray, leads: bool) -> int:
    """Wait for a task. -1 is for the leader when the step is done, and for all on dismissal."""
    at, yields = address_of(board), 0
    while not _get(at + 8 * DISMISSED):
        untaken = _get(at + 8 * _UNTAKEN)
        if untaken:
            if _replace(at + 8 * _UNTAKEN, untaken, untaken - 1):
                return board[_TASKS] - untaken
        elif leads and not _get(at + 8 * _UNDONE):
            break
        elif yields < _MOST_YIELDS:
            yields += 1
            _yield()
        else:
            _nap()
    return -1


@helper
def finish_task(board: np.ndarray) -> None:
    _add(address_of(board) + 8 * _UNDONE, -1)
