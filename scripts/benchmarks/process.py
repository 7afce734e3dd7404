"""Running what is measured in a process of its own."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from multiprocessing import get_context
from typing import Any


@dataclass(frozen=True)
class Run:
    facts: dict[str, Any]
    seconds: float
    peak_bytes: int


@cache
def _write_bytecode() -> None:
    """Pip wrote the peers'. A clone has none if PYTHONDONTWRITEBYTECODE is set."""
    compileall.compile_dir(str(files("ootrain")), quiet=2)


def ootrain(*arguments: object, variables: dict[str, str] | None = None, **options: object) -> Run:
    """Run a command as a whole process. Options are given by their Python names."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [sys.executable, "-m", "ootrain", *map(str, arguments), *flags, "--json", "--quiet"]
    environment = os.environ | (variables or {})
    _write_bytecode()
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return Run(json.loads(output), time.perf_counter() - started, usage.ru_maxrss * 1024)


def median_seconds(*arguments: object) -> float:
    """Of five runs of Python with these arguments."""
    times = []
    for _ in range(5):
        started = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, check=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def elsewhere(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in another process, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
