"""Threads that stand by while a tree grows, and join in its kernel calls."""

from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numpy as np

from ootrain.kernels.turns import BROKEN, TICKET, make_board, make_turn
from ootrain.runtime import Runtime

# A worker's own buffers, which follow the arguments that all share.
Buffers = Callable[[int], tuple[np.ndarray, ...]]
_Call = tuple[int, Any, tuple[Any, ...], Buffers]


class Crew:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._board, self._own_board = runtime, make_board(), make_board()
        self._calls = 0
        self._queues: list[SimpleQueue[_Call | None]] = []
        self._failure: BaseException | None = None

    def lead(self, work: Callable[[], None], workers: int) -> None:
        """Do `work` on this thread, with the other workers at hand for `share`."""
        self._queues = [SimpleQueue() for _ in range(workers - 1)]
        self._board[[TICKET, BROKEN]], self._calls, self._failure = 0, 0, None

        def act(worker: int) -> None:
            if worker:
                return self._follow(worker)
            try:
                return work()
            finally:
                for queue in self._queues:
                    queue.put(None)
                self._board[TICKET] = (self._calls + 1) << 32

        self._runtime.together(act, workers)

    def share(
        self, kernel: Any, arguments: tuple[Any, ...], buffers: Buffers, helpers: int
    ) -> None:
        """Run a kernel that takes its tasks by `next_task`, with up to so many helpers."""
        self._runtime.check_stop()
        invited = self._queues[:helpers]
        self._calls += 1
        for queue in invited:
            queue.put((self._calls, kernel, arguments, buffers))
        board = self._board if invited else self._own_board
        kernel(make_turn(board, self._calls, leads=True), *arguments, *buffers(0))
        if self._failure:
            raise self._failure

    def _follow(self, worker: int) -> None:
        while call := self._queues[worker - 1].get():
            number, kernel, arguments, buffers = call
            try:
                kernel(make_turn(self._board, number, leads=False), *arguments, *buffers(worker))
            except BaseException as error:
                self._failure, self._board[BROKEN] = error, True
