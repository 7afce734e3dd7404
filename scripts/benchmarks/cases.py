"""The benchmark's cases: a job at some size, with some limits, beside some peers."""

from dataclasses import dataclass, field

from benchmarks.jobs import JOBS

ALL_PEERS = "lightgbm,xgboost,external,catboost"
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2"}


@dataclass(frozen=True)
class Case:
    job: str
    rows: int
    peers: str = "lightgbm"
    sample: str = "all"
    memory: str = "8GB"
    threads: int | None = None
    scored_rows: int | None = None  # in place of the job's held-out rows
    compressed_csv: bool = False
    variables: dict[str, str] = field(default_factory=dict)


USUAL = {name: Case(name, JOBS[name].rows) for name in ("clicks", "airline", "sensors", "wide")}
ODD = {name: Case(name, job.rows, ALL_PEERS) for name, job in JOBS.items() if name not in USUAL} | {
    "gzip": Case("clicks", 500_000, ALL_PEERS, compressed_csv=True),
    "1-thread": Case("clicks", 500_000, ALL_PEERS, threads=1),
    "avx2": Case("clicks", 1_000_000, ALL_PEERS, variables=AVX2),
}
USUAL["external"] = Case("clicks", 30_000_000, "external", memory="512MB")
USUAL["scoring"] = Case("clicks", 1_000_000, scored_rows=10_000_000)
TALL = {
    f"tall-{job}": Case(job, rows, sample="auto", memory="2GB")
    for job, rows in (("clicks", 100_000_000), ("airline", 100_000_000), ("sensors", 42_000_000))
}
CASES = USUAL | ODD | TALL
GROUPS = {"usual": USUAL, "odd": ODD, "tall": TALL}
