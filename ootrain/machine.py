"""What this machine, or the container on it, has to offer."""

import math
import os
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ootrain.budget import PROGRAM_BYTES, Budget
from ootrain.options import RunOptions, StopOptions
from ootrain.progress import Progress
from ootrain.runtime import Runtime

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# A thread's stack and its share of the allocators' arenas: seldom resident, but always reserved.
_THREAD_RESERVED_BYTES = 48_000_000


def make_runtime(run: RunOptions, stop: StopOptions, progress: Progress) -> Runtime:
    """A runtime for the options given, with this machine's defaults for the rest."""
    return Runtime(
        budget=Budget(available_bytes() // 2 if run.memory is None else run.memory),
        threads=_within_data_limit(run.threads or available_cores()),
        scratch=run.scratch,
        progress=progress,
        deadline=time.monotonic() + stop.time_limit if stop.time_limit else None,
    )


def available_bytes() -> int:
    import psutil

    limits = [psutil.virtual_memory().available]
    for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
        limits += [int(words[0]) for words in _cgroup_values(name) if words[0].isdecimal()]
    data_limit = resource.getrlimit(resource.RLIMIT_DATA)[0]
    return min(limits if data_limit == resource.RLIM_INFINITY else [*limits, data_limit])


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for words in _cgroup_values("cpu.max"):
        if words[0].isdecimal():
            cores = min(cores, math.ceil(int(words[0]) / int(words[1])))
    return cores


def _within_data_limit(threads: int) -> int:
    """`ulimit -d` counts memory that is merely reserved, so it bounds the threads."""
    data_limit = resource.getrlimit(resource.RLIMIT_DATA)[0]
    if data_limit == resource.RLIM_INFINITY:
        return threads
    return min(threads, max((data_limit - PROGRAM_BYTES) // _THREAD_RESERVED_BYTES, 2))


def peak_memory_bytes() -> int:
    """The most that this process has held resident."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's ru_maxrss includes the peak of whatever started us.
    with suppress(OSError):
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _cgroup_values(name: str) -> Iterator[list[str]]:
    """The words in a control file, for each of our control groups and all their parents."""
    lines = []
    with suppress(OSError):
        lines = _MEMBERSHIP.read_text().splitlines()
    for line in lines:
        _, controllers, place = line.split(":", 2)
        group = Path(place.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError):
                yield (_CGROUPS / controllers / folder / name).read_text().split()
