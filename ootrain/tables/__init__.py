"""CSV and Parquet, in and out."""

import os

# Arrow's own allocator reserves a gigabyte at once, which a limit on the data segment refuses.
# Arrow reads this when it is first imported.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
