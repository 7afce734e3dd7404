"""The benchmark's jobs: a table shape and the options that every trainer gets."""

from dataclasses import dataclass

LABEL = "target"
LEARNING_RATE = 0.1
# A mode has equal quality when its held-out loss is at most this far above plain LightGBM's.
QUALITY_MARGIN = 0.002


@dataclass(frozen=True)
class Job:
    rows: int
    test_rows: int
    classes: int = 2  # 0 for regression
    num_leaves: int = 31
    trees: int = 100
    categorical: tuple[str, ...] = ()
    max_bin: int = 255
    # Sensors asks for 700 rows a leaf at 4M rows and 7,300 at 42M.
    leaf_share: float = 0.0

    @property
    def objective(self) -> str:
        return {0: "regression", 2: "binary"}.get(self.classes, "multiclass")

    def min_data_in_leaf(self, rows: int) -> int:
        return max(20, int(float(f"{rows * self.leaf_share:.2g}")))


def _named(count: int) -> tuple[str, ...]:
    return tuple(f"cat{number + 1}" for number in range(count))


_FLIGHT = "Month", "DayofMonth", "DayOfWeek", "UniqueCarrier", "Origin", "Dest"
JOBS = {
    "clicks": Job(10_000_000, 1_000_000, categorical=_named(7)),
    "airline": Job(10_000_000, 1_000_000, num_leaves=512, categorical=_FLIGHT),
    "sensors": Job(4_000_000, 1_000_000, 0, 1000, max_bin=63, leaf_share=1.74e-4),
    "wide": Job(200_000, 100_000),
    "3-columns": Job(3_000_000, 1_000_000),
    "5000-columns": Job(20_000, 20_000, trees=30),
    "text": Job(1_000_000, 500_000, categorical=_named(20)),
    "blank": Job(300_000, 300_000),
    "10000-levels": Job(1_000_000, 500_000, categorical=_named(5)),
    "7-leaves": Job(2_000_000, 1_000_000, num_leaves=7),
    "4000-leaves": Job(500_000, 300_000, 0, 4000, trees=30),
    "2000-trees": Job(100_000, 50_000, 0, trees=2000),
    "20-classes": Job(200_000, 100_000, 20, trees=30),
}
