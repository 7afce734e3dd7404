"""The benchmark's jobs: a table shape and the options that every trainer gets."""

from dataclasses import dataclass

LABEL = "target"
LEARNING_RATE = 0.1
# A mode has equal quality when its held-out loss is at most this far above plain LightGBM's.
QUALITY_MARGIN = 0.002


@dataclass(frozen=True)
class Job:
    objective: str
    rows: int
    test_rows: int
    num_leaves: int
    categorical: tuple[str, ...] = ()
    max_bin: int = 255
    # Sensors asks for 700 rows a leaf at 4M rows and 7,300 at 42M.
    leaf_share: float = 0.0

    def min_data_in_leaf(self, rows: int) -> int:
        return max(20, int(float(f"{rows * self.leaf_share:.2g}")))


JOBS = {
    "clicks": Job("binary", 10_000_000, 1_000_000, 31, tuple(f"cat{i}" for i in range(1, 8))),
    "airline": Job(
        "binary",
        10_000_000,
        1_000_000,
        512,
        ("Month", "DayofMonth", "DayOfWeek", "UniqueCarrier", "Origin", "Dest"),
    ),
    "sensors": Job("regression", 4_000_000, 1_000_000, 1000, max_bin=63, leaf_share=1.74e-4),
    "wide": Job("binary", 200_000, 100_000, 31),
}
