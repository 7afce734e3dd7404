"""How threads share out the tasks of one kernel call, without the GIL.

Waking a thread can take longer than a step of a small tree. So the leader never waits for a helper
to arrive, only for tasks that one has taken. A helper that runs out of tasks stays in the kernel
for a while, until the leader opens the next call: the GIL is then free for it to follow.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ootrain.kernels.intrinsics import I32, I64, call, pointer
from ootrain.kernels.jit import helper

# A thread's turn: the address of the board, the call's number, and two flags.
_BOARD, _CALL, _LEADS, _HOLDS_TASK = range(4)
# The board's words, a cache line apart. The ticket is the call's number above its next task's.
TICKET, _DONE, BROKEN, BOARD_WORDS = 0, 8, 16, 24
# Some milliseconds.
_MOST_YIELDS = 8000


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


def make_turn(board: np.ndarray, call_number: int, leads: bool) -> np.ndarray:
    """`board` holds its own address last."""
    return np.array((board[-1], call_number, leads, False), np.int64)


def make_board() -> np.ndarray:
    board = np.zeros(BOARD_WORDS + 1, np.int64)
    board[-1] = board.ctypes.data
    return board


@helper
def next_task(turn: np.ndarray, count: int) -> int:
    """Report the last task as done and take another of `count`, or return -1 to leave."""
    board, number, yields = turn[_BOARD], turn[_CALL], 0
    if turn[_HOLDS_TASK]:
        _add(board + 8 * _DONE, 1)
    elif turn[_LEADS]:
        _set(board + 8 * _DONE, 0)
        _set(board + 8 * TICKET, number << 32)
    while True:
        ticket = _get(board + 8 * TICKET)
        if 0 <= ticket - (number << 32) < count:
            if _replace(board + 8 * TICKET, ticket, ticket + 1):
                turn[_HOLDS_TASK] = True
                return ticket - (number << 32)
            continue
        if turn[_LEADS]:
            if _get(board + 8 * _DONE) == count or _get(board + 8 * BROKEN):
                return -1
        elif ticket >> 32 > number or yields == _MOST_YIELDS:
            return -1
        yields += 1
        _yield()
