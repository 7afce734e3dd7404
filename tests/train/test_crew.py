"""Every task of a step is done once, before the leader goes on."""

import numpy as np
import pytest

from ootrain.budget import Budget
from ootrain.kernels.jit import kernel
from ootrain.kernels.turns import finish_task, offer_tasks, take_task
from ootrain.runtime import Runtime
from ootrain.train.growing.crew import Crew


@kernel
def count_tasks(board, leads, tasks, counts, sink):
    if leads:
        offer_tasks(board, tasks)
    while True:
        task = take_task(board, leads)
        if task < 0:
            break
        for step in range(2000):
            sink[0] = sink[0] * 0.5 + step
        counts[task] += 1
        finish_task(board)


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_each_task_is_done_once(workers):
    crew, rng = Crew(Runtime(Budget(0), workers), workers), np.random.default_rng(workers)
    counts, sinks = np.zeros(30, np.int64), np.zeros((workers, 8))

    def lead():
        for tasks in rng.integers(0, 30, 1500).tolist():
            counts[:] = 0
            count_tasks(crew.board, True, tasks, counts, sinks[0])
            assert counts.tolist() == [1] * tasks + [0] * (30 - tasks)

    crew.run(lead, lambda worker: count_tasks(crew.board, False, 0, counts, sinks[worker]))


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_dismisses_the_others_and_reaches_the_caller(failing):
    crew, counts = Crew(Runtime(Budget(0), 2), 2), np.zeros(50, np.int64)

    def work(worker=0):
        if worker == failing:
            raise MemoryError
        while not crew.is_broken:
            count_tasks(crew.board, worker == 0, 50, counts, np.zeros(1))

    with pytest.raises(MemoryError):
        crew.run(work, work)


def test_helpers_go_home_if_the_leader_never_starts(monkeypatch):
    runtime, counts, started = Runtime(Budget(0), 2), np.zeros(1, np.int64), []
    crew, submit = Crew(runtime, 2), runtime._pool.submit

    def interrupted(*arguments):
        started.append(submit(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(runtime._pool, "submit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        crew.run(list, lambda worker: count_tasks(crew.board, False, 0, counts, np.zeros(1)))
    assert crew.is_broken and started[0].result() is None
