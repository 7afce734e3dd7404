"""The bytes of one shard: Zarr's sharding codec, with a seal in space that Zarr leaves unused.

    index    (offset, size) of each chunk as uint64, then the index's crc32c
    seal     the crc32c of all chunk bytes up to each chunk boundary, then a hash of their crcs
    chunks   Blosc data, each followed by its crc32c

The manifest holds a digest of the index and the seal, which ties a shard to its place. With the
seal's running checksums, any run of neighbouring chunks is checked in one call, without the GIL.
"""

import hashlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from crc32c import crc32c
from numcodecs import blosc

# Blosc's own threads would order blocks differently from run to run, and share a global lock.
blosc.use_threads = False

DIGEST_BYTES = 8
_CRC_BYTES = 4
_LEVEL = 5
_BLOCK_BYTES = 0  # Blosc's choice
_PROBED_ROWS = 2048


class BadShard(Exception):
    """Says what is wrong with a shard. Whoever knows its name reports it."""


def codec_metadata(chunk_shape: list[int], item_bytes: int) -> dict[str, Any]:
    little_endian = {"name": "bytes", "configuration": {"endian": "little"}}
    compression = {
        "cname": "lz4",
        "clevel": _LEVEL,
        "shuffle": "bitshuffle",
        "typesize": item_bytes,
        "blocksize": _BLOCK_BYTES,
    }
    checksum = {"name": "crc32c"}
    return {
        "name": "sharding_indexed",
        "configuration": {
            "chunk_shape": chunk_shape,
            "codecs": [little_endian, {"name": "blosc", "configuration": compression}, checksum],
            "index_codecs": [little_endian, checksum],
            "index_location": "start",
        },
    }


def head_bytes(chunk_slots: int) -> int:
    return 16 * chunk_slots + _CRC_BYTES + _CRC_BYTES * (chunk_slots + 1) + DIGEST_BYTES


def compress(column: np.ndarray) -> bytes:
    """Bit shuffling packs codes into the bits that they use. Long runs do better without it.

    A Blosc chunk says in its own header how it was shuffled, so readers need not know.
    """
    head = column[:_PROBED_ROWS]
    in_runs = np.count_nonzero(head[1:] != head[:-1]) < _PROBED_ROWS // 5
    shuffle = blosc.NOSHUFFLE if in_runs and column.itemsize == 1 else blosc.BITSHUFFLE
    return blosc.compress(column, b"lz4", _LEVEL, shuffle, _BLOCK_BYTES, column.itemsize)


def encode(columns: Sequence[np.ndarray], chunk_slots: int) -> list[bytes]:
    """The pieces of a shard file, its head first."""
    index = np.full((chunk_slots, 2), 2**64 - 1, "<u8")  # Zarr's mark of an empty slot
    running = np.zeros(chunk_slots + 1, "<u4")
    pieces: list[bytes] = []
    offset, so_far = head_bytes(chunk_slots), 0
    for slot, column in enumerate(columns):
        packed = compress(column)
        checksum = _checksum(packed)
        pieces += [packed, checksum]
        index[slot] = offset, len(packed) + _CRC_BYTES
        offset += len(packed) + _CRC_BYTES
        so_far = crc32c(checksum, crc32c(packed, so_far))
        running[slot + 1] = so_far
    # A crc over data followed by its own crc depends on the length alone, so the running
    # checksums cannot tell two shards apart. The chunks' own checksums can.
    seal = running.tobytes() + digest(b"".join(pieces[1::2]))
    return [index.tobytes() + _checksum(index.tobytes()) + seal, *pieces]


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=DIGEST_BYTES).digest()


def digest_at(slab_digests: str, block: int) -> bytes:
    """One shard's digest, from the manifest's entry for its slab."""
    return bytes.fromhex(slab_digests)[block * DIGEST_BYTES :][:DIGEST_BYTES]


def _checksum(data: bytes) -> bytes:
    return crc32c(data).to_bytes(_CRC_BYTES, "little")


class Head:
    """The checked index and seal of a shard. Chunk `i` lies from `bounds[i]` to `bounds[i + 1]`."""

    def __init__(self, descriptor: int, expected: bytes, slots: int, chunk_count: int) -> None:
        data = os.pread(descriptor, head_bytes(slots), 0)
        file_bytes = os.fstat(descriptor).st_size
        if len(data) < head_bytes(slots) or digest(data) != expected:
            raise BadShard("its index is not the one that the manifest records")
        index = np.frombuffer(data, "<u8", 2 * chunk_count).reshape(-1, 2)
        self.bounds: list[int] = [*index[:, 0].tolist(), int(index[-1, 0]) + int(index[-1, 1])]
        self._running = np.frombuffer(data, "<u4", slots + 1, 16 * slots + _CRC_BYTES).tolist()
        if self.bounds[-1] != file_bytes:
            raise BadShard(f"it has {file_bytes:,} bytes instead of {self.bounds[-1]:,}")

    def check(self, content: memoryview, chunks: range) -> int:
        """Check a run of chunks in the shard's `content`, and return their size."""
        start, end = self.bounds[chunks.start], self.bounds[chunks.stop]
        checksum = crc32c(content[start:end], self._running[chunks.start])
        if checksum != self._running[chunks.stop]:
            raise BadShard("a checksum does not match")
        return end - start

    def decode(self, content: memoryview, chunks: range, columns: Sequence[np.ndarray]) -> None:
        """Decompress a checked run of chunks, each into its column."""
        bounds = self.bounds
        try:
            for chunk, column in zip(chunks, columns, strict=True):
                blosc.decompress(content[bounds[chunk] : bounds[chunk + 1] - _CRC_BYTES], column)
        except (RuntimeError, ValueError):
            pass  # The exception holds a view of the mapping, which could then not be closed.
        else:
            return
        raise BadShard("a chunk cannot be decompressed")
