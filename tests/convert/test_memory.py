"""The memory limit, seen from outside the process."""

import resource
import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ootrain.convert import memory
from ootrain.machine import make_runtime
from ootrain.options import RunOptions, StopOptions
from ootrain.progress import Progress
from ootrain.store.reader import open_store
from tests.convert.converting import convert, runtime, write, write_parquet

LIMIT_BYTES = 400_000_000
ROWS = 2_000_000
# A child's peak starts from its parent's, so a small process stands between it and pytest.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def limit_data():
    resource.setrlimit(resource.RLIMIT_DATA, (LIMIT_BYTES, LIMIT_BYTES))


def test_one_row_group_of_distinct_text_larger_than_the_limit(tmp_path):
    numbers = np.arange(ROWS)
    ids = pc.binary_join_element_wise("x" * 220, pa.array(numbers).cast(pa.string()), "")
    path = write_parquet(tmp_path / "a.parquet", {"id": ids, "x": numbers}, row_group_size=ROWS)
    assert ids.nbytes > LIMIT_BYTES
    command = [sys.executable, "-m", "ootrain", "convert", path, "-o", tmp_path / "store"]
    command += ["--memory", f"{LIMIT_BYTES // 10**6}MB", "--threads", "2", "--quiet"]
    peak = subprocess.check_output([sys.executable, "-c", MEASURE, *command], preexec_fn=limit_data)
    assert int(peak) < LIMIT_BYTES
    with open_store(tmp_path / "store") as store:
        seen = store.manifest.statistics["id"]
    assert seen.unique and seen.unkept == ROWS - 10_000


def test_reading_and_writing_leave_pandas_unimported(tmp_path):
    write(tmp_path / "k=1/a.csv", 'x,d,w,b,y\n1,2024/1/2,a,true,no\n?,2024-01-03,"b,",,yes\n')
    script = """if True:
        import sys
        from ootrain.cli import run
        assert not run("train k=1 -o m.json --label y --num-iterations 1 --quiet".split())
        assert not run("predict m.json k=1 -o p.csv --keep w,k --quiet".split())
        assert not run("predict m.json k=1 -o p.parquet --keep w --quiet".split())
        assert not run("convert p.parquet -o p.zarr --quiet".split())
        print("pandas" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"False\n"


def test_a_limit_on_the_data_segment_bounds_the_threads(monkeypatch):
    def threads(limit):
        monkeypatch.setattr(resource, "getrlimit", lambda _: (limit, limit))
        return make_runtime(RunOptions(threads=8), StopOptions(), Progress()).threads

    assert [*map(threads, (resource.RLIM_INFINITY, 2 * 10**9, 512 * 10**6))] == [8, 8, 4]


def test_converting_takes_few_of_many_threads_and_gives_the_rest_back(tmp_path, monkeypatch):
    used, allow = set(), memory.allow

    def watched(*arguments):
        allowance = allow(*arguments)
        used.add(allowance.request.threads)
        return allowance

    monkeypatch.setattr(memory, "allow", watched)
    many = runtime(threads=12)
    convert(write(tmp_path / "a.csv", "x\n1\n2\n"), run=many)
    assert used == {8}
    meeting = threading.Barrier(12, timeout=30)
    assert sorted(many.ordered(lambda _: meeting.wait(), range(12), 12)) == [*range(12)]
