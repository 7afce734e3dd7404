"""What one job may use: memory, threads, scratch space and time."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from ootrain.budget import Budget
from ootrain.errors import TryAgain
from ootrain.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")
_NO_MORE = object()


@dataclass
class Runtime:
    budget: Budget
    threads: int
    scratch: Path | None = None
    progress: Progress = field(default_factory=Progress)
    deadline: float | None = None  # on the monotonic clock
    stop_reason: str | None = None  # set by a signal handler

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.threads, thread_name_prefix="ootrain")

    @contextmanager
    def at_most(self, threads: int) -> Iterator[None]:
        """Use no more than so many threads for a while."""
        offered = self.threads
        self._resize(min(threads, offered))
        try:
            yield
        finally:
            self._resize(offered)

    def _resize(self, threads: int) -> None:
        if threads != self.threads:
            self._pool.shutdown(wait=False)
            self.threads = threads
            del self._pool

    def is_past_deadline(self) -> bool:
        return self.deadline is not None and time.monotonic() > self.deadline

    def check_stop(self) -> None:
        """Raise `TryAgain` once a signal has come or the time is up."""
        if self.is_past_deadline():
            self.stop_reason = self.stop_reason or "the time limit"
        if self.stop_reason:
            raise TryAgain(f"Stopped by {self.stop_reason}. Run the same command again to go on.")

    def ordered(
        self, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
    ) -> Iterator[Result]:
        """Yield `function(item)` in order, with at most `ahead` results started and not used."""
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                self.check_stop()
                pending.append(self._pool.submit(function, item))
                if len(pending) >= ahead:
                    yield pending.popleft().result()
            while pending:
                self.check_stop()
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
            wait(pending)

    def share(
        self, function: Callable[[int, Item], None], items: Iterable[Item], workers: int
    ) -> None:
        """Call `function(worker, item)` for every item. Each worker takes the next one in turn."""
        remaining = iter(items)
        turn = threading.Lock()
        failed = threading.Event()

        def work(worker: int) -> None:
            try:
                while not failed.is_set():
                    self.check_stop()
                    with turn:
                        item = next(remaining, _NO_MORE)
                    if item is _NO_MORE:
                        return
                    function(worker, item)  # type: ignore[arg-type]
            except BaseException:
                failed.set()
                raise

        self.together(work, workers)

    def together(self, function: Callable[[int], None], workers: int) -> None:
        """Call `function(worker)` on each of `workers` threads, this one among them."""
        self.check_stop()
        if workers <= 1:
            return function(0)
        others = [self._pool.submit(function, worker) for worker in range(1, workers)]
        try:
            function(0)
        finally:
            wait(others)
        for future in others:
            future.result()
