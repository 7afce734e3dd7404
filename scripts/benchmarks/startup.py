"""The least that a script adds to a peer's own call, to do the work of one of our commands.

It starts Python, imports the peer without its optional libraries, and for scoring reads the table
and writes a column. Loading a model, making a matrix and saving bins are left out, in its favour.
"""

import tempfile
from functools import cache
from pathlib import Path

from benchmarks.jobs import LABEL
from benchmarks.process import median_seconds

SCRIPT = f"""
import sys
library, *files = sys.argv[1:]
frames = [] if library == "catboost" else ["pandas", "polars"]
sys.modules.update(dict.fromkeys(["sklearn", "matplotlib", *frames]))
__import__(library)
import pyarrow.parquet as pq
if files:
    pq.write_table(pq.ParquetFile(files[0]).read().select([{LABEL!r}]), files[1])
"""


@cache
def added_seconds(peer: str, scored: Path | None = None) -> float:
    library = "xgboost" if peer == "external" else peer
    with tempfile.TemporaryDirectory(dir=".") as folder:
        files = [scored, Path(folder, "scores.parquet")] if scored else []
        return median_seconds("-c", SCRIPT, library, *files)
