"""Threads that stand by in a kernel while their leader works."""

from collections.abc import Callable

import numpy as np

from ootrain.kernels.turns import BOARD_WORDS, DISMISSED
from ootrain.runtime import Runtime


class Crew:
    """Serves once. Its kernels share their tasks through `board`."""

    def __init__(self, runtime: Runtime, workers: int) -> None:
        self._runtime, self._workers = runtime, workers
        self.board = np.zeros(BOARD_WORDS, np.int64)

    @property
    def is_broken(self) -> bool:
        """While the leader works, only a helper's failure dismisses the crew."""
        return bool(self.board[DISMISSED])

    def run(self, lead: Callable[[], None], follow: Callable[[int], None]) -> None:
        """Call `lead` on this thread and `follow(worker)` on the others. Any failure is raised."""

        def act(worker: int) -> None:
            try:
                return follow(worker) if worker else lead()
            finally:
                self.board[DISMISSED] = True

        try:
            self._runtime.together(act, self._workers)
        finally:  # Ctrl-C may come after a helper has started and before the leader has
            self.board[DISMISSED] = True
