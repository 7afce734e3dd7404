"""Progress on standard error: bars on a terminal, and plain lines with times in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ootrain.kernels.notice import compile_listeners
from ootrain.progress import Progress
from ootrain.units import format_duration, format_size

_SECONDS_BETWEEN_LINES = 30


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def log(message: str) -> None:
    """Write to standard error. A log that has closed or filled up never stops the job."""
    stamp = "" if _on_terminal() else time.strftime("%Y-%m-%d %H:%M:%S ")
    with suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(f"{stamp}{message}\n")
        sys.stderr.flush()


@contextmanager
def console_progress(quiet: bool) -> Iterator[Progress]:
    progress = _Quiet() if quiet else _Bars() if _on_terminal() else _Lines()
    notices = ["Compiling kernels for this processor. Later runs reuse them."]

    def say_compiling() -> None:
        if notices:  # The compiler's lock lets one thread in at a time.
            progress.note(notices.pop())

    compile_listeners.append(say_compiling)
    try:
        yield progress
    finally:
        compile_listeners.remove(say_compiling)


class _Quiet(Progress):
    def warn(self, message: str) -> None:
        log(f"Warning: {message}")


class _Lines(_Quiet):
    def note(self, message: str) -> None:
        log(message)

    @contextmanager
    def task(
        self, name: str, total: int | None, unit: str, done: int = 0
    ) -> Iterator[Callable[[int], None]]:
        started = reported = time.monotonic()
        done_at_start = done
        counting = threading.Lock()

        def advance(amount: int) -> None:
            nonlocal done, reported
            with counting:
                done += amount
                now = time.monotonic()
                if now - reported >= _SECONDS_BETWEEN_LINES:
                    reported = now
                    rate = (done - done_at_start) / (now - started)
                    log(f"{name}: {_standing(done, total, unit, rate)}")

        yield advance


def _standing(done: int, total: int | None, unit: str, rate: float) -> str:
    amount = format_size(done) if unit in ("B", "bytes") else f"{done:,} {unit}"
    if not total or rate <= 0:
        return amount
    return f"{amount}, {done / total:.0%}, {format_duration(max(total - done, 0) / rate)} left"


class _Bars(Progress):
    def __init__(self) -> None:
        from tqdm import tqdm

        tqdm.set_lock(threading.RLock())  # its own lock is one between processes
        self._tqdm: Any = tqdm

    def note(self, message: str) -> None:
        with suppress(OSError), self._tqdm.external_write_mode(file=sys.stderr):
            log(message)

    def warn(self, message: str) -> None:
        self.note(f"Warning: {message}")

    @contextmanager
    def task(
        self, name: str, total: int | None, unit: str, done: int = 0
    ) -> Iterator[Callable[[int], None]]:
        with self._tqdm(
            desc=name,
            total=total,
            initial=done,
            unit="B" if unit in ("B", "bytes") else f" {unit}",
            unit_scale=total is None or total >= 100_000,
            dynamic_ncols=True,
            leave=False,
        ) as bar:
            yield bar.update
