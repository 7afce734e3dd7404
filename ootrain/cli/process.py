"""Settings for the whole process, which a program may make and a library must not."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NoReturn

from ootrain.cli.console import log
from ootrain.errors import TryAgain
from ootrain.runtime import Runtime

# A job that is stuck, say on a silent pipe, is ended this long after a signal. A kill is safe.
_GRACE_SECONDS = 15


def prepare() -> None:
    """Call before numpy and pyarrow load."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each thread reserves tens of MB, and we use none
    # Pyarrow imports pandas whenever it can, which costs 0.2 s and 40 MB.
    sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]
    gc.set_threshold(50_000)  # imports make many objects and little garbage
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def leave(status: int) -> NoReturn:
    """Exit without taking the interpreter apart, which is slow with the compiler loaded."""
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):  # absent or closed
            stream.flush()
    os._exit(status)


@contextmanager
def stopping_on_signals(runtime: Runtime) -> Iterator[None]:
    """A signal asks the job to save a checkpoint and stop. A second Ctrl-C stops it at once."""

    def give_up() -> None:
        log(f"Stopped by {runtime.stop_reason}. Run the same command again to go on.")
        os._exit(TryAgain.exit_status)

    watchdog = threading.Timer(_GRACE_SECONDS, give_up)
    watchdog.daemon = True

    def stop(number: int, frame: FrameType | None) -> None:
        if runtime.stop_reason is None:
            runtime.stop_reason = signal.Signals(number).name
            watchdog.start()
        elif number == signal.SIGINT:
            os._exit(TryAgain.exit_status)

    numbers = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup means what it says
        numbers.append(signal.SIGHUP)
    earlier = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        watchdog.cancel()
        for number, handler in earlier.items():
            signal.signal(number, handler)
