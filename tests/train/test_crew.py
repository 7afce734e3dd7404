"""Every task of a shared kernel call is done once, before the call returns."""

import numpy as np
import pytest

from ootrain.budget import Budget
from ootrain.kernels.jit import kernel
from ootrain.kernels.turns import next_task
from ootrain.runtime import Runtime
from ootrain.train.crew import Crew


@kernel
def count_tasks(turn, counts, sink):
    while True:
        task = next_task(turn, len(counts))
        if task < 0:
            break
        for step in range(2000):
            sink[0] = sink[0] * 0.5 + step
        counts[task] += 1


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_each_task_is_done_once(workers):
    crew, rng = Crew(Runtime(Budget(0), workers)), np.random.default_rng(workers)
    sinks = np.zeros((workers, 8))

    def work():
        for tasks, helpers in rng.integers(0, [30, 6], (500, 2)).tolist():
            counts = np.zeros(tasks, np.int64)
            crew.share(count_tasks, (counts,), lambda worker: (sinks[worker],), helpers)
            assert (counts == 1).all()

    for _ in range(3):
        crew.lead(work, workers)


def test_a_helpers_failure_reaches_the_caller():
    crew, sink = Crew(Runtime(Budget(0), 2)), np.zeros(1)

    def buffers(worker):
        if worker:
            raise MemoryError
        return (sink,)

    def work():
        while True:
            crew.share(count_tasks, (np.zeros(50, np.int64),), buffers, 1)

    with pytest.raises(MemoryError):
        crew.lead(work, 2)
