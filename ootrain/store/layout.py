"""Where everything lies in a store. All of it follows from the schema and three numbers.

    zarr.json             the Zarr v3 group, with the manifest as an attribute; committed last
    numbers/              uint8  [feature, row]: numeric features of up to 256 codes
    categories/           uint16 [feature, row]: categories, and numbers with more codes
    label/, weight/, ...  one [row] array for each role

Each array's folder holds its `zarr.json` and its shards. A shard, `c.<block>.<slab>`, is one block
of features by one slab of rows, and each chunk inside it is one feature. No name is ever taken
from a file's content, so nothing in a store can lead out of it.
"""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from ootrain.schema import ROLE_DTYPES, Schema
from ootrain.store import shard

MANIFEST_NAME = "zarr.json"
# Marks an array as ours, so that a store that has lost its manifest is still known for one.
ARRAY_MARK = "ootrain_columns"

SMALLEST_SLAB_ROWS = 4096
LARGEST_SLAB_ROWS = 262_144
_SLAB_BYTES = 2**24
# A shard is mapped whole, so this bounds what reading adds to each thread's resident memory.
SHARD_BYTES = 2**22

_FEATURE_ARRAYS: dict[str, np.dtype[Any]] = {
    "numbers": np.dtype(np.uint8),
    "categories": np.dtype(np.uint16),
}
ARRAY_METADATA_NAMES = {name: f"{name}/zarr.json" for name in (*_FEATURE_ARRAYS, *ROLE_DTYPES)}


def choose_slab_rows(schema: Schema) -> int:
    """The largest power of two, within the limits, that keeps a slab under 16 MiB."""
    row_bytes = sum(feature.code_dtype.itemsize for feature in schema.features)
    row_bytes += sum(ROLE_DTYPES[role].itemsize for role in schema.roles)
    fitting = max(_SLAB_BYTES // max(row_bytes, 1), SMALLEST_SLAB_ROWS)
    return min(1 << (fitting.bit_length() - 1), LARGEST_SLAB_ROWS)


def undo_folder(fingerprint: str) -> str:
    """Where an append keeps the files that it replaces, until its manifest is committed."""
    return f"before-{fingerprint[:16]}"


@dataclass(frozen=True)
class Block:
    """The columns that share a shard in every slab: some features, or one role."""

    array: str
    number: int | None  # None in a role's array, which has no feature axis
    chunk_slots: int  # the last block of an array may leave some empty
    features: tuple[int, ...]  # positions in the schema

    def shard_name(self, slab_index: int) -> str:
        return f"c.{slab_index}" if self.number is None else f"c.{self.number}.{slab_index}"

    def shard_path(self, slab_index: int) -> str:
        return f"{self.array}/{self.shard_name(slab_index)}"

    @property
    def chunk_count(self) -> int:
        return 1 if self.number is None else len(self.features)

    def read_head(self, descriptor: int, expected: bytes) -> shard.Head:
        return shard.Head(descriptor, expected, self.chunk_slots, self.chunk_count)


class Layout:
    def __init__(self, schema: Schema, slab_rows: int, shard_bytes: int) -> None:
        self.schema = schema
        self.slab_rows = slab_rows
        self.shard_bytes = shard_bytes
        self.blocks = [block for name in _FEATURE_ARRAYS for block in self._feature_blocks(name)]
        self.blocks += [Block(role, None, 1, ()) for role in sorted(schema.roles)]
        self.arrays = list(dict.fromkeys(block.array for block in self.blocks))

    @classmethod
    def for_new_store(cls, schema: Schema) -> "Layout":
        return cls(schema, choose_slab_rows(schema), SHARD_BYTES)

    def _feature_blocks(self, array: str) -> list[Block]:
        dtype = _FEATURE_ARRAYS[array]
        members = [i for i, column in enumerate(self.schema.features) if column.code_dtype == dtype]
        if not members:
            return []
        most = max(self.shard_bytes // (self.slab_rows * dtype.itemsize), 1)
        block_count = -(-len(members) // most)
        slots = -(-len(members) // block_count)
        return [
            Block(array, start // slots, slots, tuple(members[start : start + slots]))
            for start in range(0, len(members), slots)
        ]

    def slab_count(self, rows: int) -> int:
        return -(-rows // self.slab_rows)

    def partial_shards(self, rows: int) -> list[str]:
        """The shards of a last slab that is not full. An append replaces them."""
        whole_slabs, rest = divmod(rows, self.slab_rows)
        return [block.shard_path(whole_slabs) for block in self.blocks] if rest else []

    def metadata_files(self, rows: int) -> dict[str, bytes]:
        """The `zarr.json` of every array, by its path in the store."""
        return {
            ARRAY_METADATA_NAMES[array]: json.dumps(self._array_metadata(array, rows)).encode()
            for array in self.arrays
        }

    def _array_metadata(self, array: str, rows: int) -> dict[str, Any]:
        blocks = [block for block in self.blocks if block.array == array]
        if array in _FEATURE_ARRAYS:
            dtype = _FEATURE_ARRAYS[array]
            names = [self.schema.features[i].name for block in blocks for i in block.features]
            shape, shard_shape = [len(names), rows], [blocks[0].chunk_slots, self.slab_rows]
        else:
            role = next(role for role in self.schema.roles if role == array)
            dtype, names = ROLE_DTYPES[role], [self.schema.roles[role].name]
            shape, shard_shape = [rows], [self.slab_rows]
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": shape,
            "data_type": dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard_shape}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": 0,
            "codecs": [shard.codec_metadata([1, self.slab_rows][-len(shape) :], dtype.itemsize)],
            "dimension_names": ["feature", "row"][-len(shape) :],
            "attributes": {ARRAY_MARK: names},
        }
