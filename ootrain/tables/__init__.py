"""CSV and Parquet, in and out."""

import os

# Arrow's allocator reads these when Arrow is first imported. Left alone, it reserves a gigabyte at
# once, which a limit on the data segment refuses, and it holds on to whole huge pages. (The C
# library's allocator is no way out: it fragments so badly that 35 MB in use took 400 MB.)
os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "32MiB")
os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")
# In milliseconds. At 100, faulting freed pages in again took a twentieth of a conversion.
os.environ.setdefault("MIMALLOC_PURGE_DELAY", "1000")
