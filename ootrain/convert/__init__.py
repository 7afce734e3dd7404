"""From tables to codes: survey the input, fix the schema, then encode."""

import ootrain.tables  # noqa: F401 (chooses the allocator before Arrow is imported)
