"""Strict JSON files that carry their kind, their format version and their own checksum.

    {"format": "ootrain store", "version": 1, "sha256": "...", "content": {...}}

The checksum covers the bytes of `content` exactly as they stand in the file.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import orjson

from ootrain.errors import OotrainError

_HEAD = re.compile(
    rb'\{"format": "ootrain ([a-z ]+)", "version": (\d{1,9}), '
    rb'(?:"sha256": "([0-9a-f]{64})", "content": )?'
)
_END = b"}\n"
_encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


class Damaged(OotrainError):
    """A file of ours is not as it was written."""


class Numbers(list[float]):
    """Numbers that are known to be finite, and may be very many."""


def compact_json(content: Any) -> str:
    """Orjson spells floats twenty times as fast, but it refuses some file names and hides NaN."""
    if isinstance(content, Numbers):
        return orjson.dumps(content).decode()
    if isinstance(content, dict):
        entries = (f"{_encode(str(key))}:{compact_json(value)}" for key, value in content.items())
        return "{" + ",".join(entries) + "}"
    if isinstance(content, list) and content and isinstance(content[0], dict):
        return "[" + ",".join(map(compact_json, content)) + "]"
    return _encode(content)


def dump_document(kind: str, version: int, content: Any) -> bytes:
    body = compact_json(content).encode()
    return _head(kind, version, hashlib.sha256(body).hexdigest()) + body + _END


def write_document(kind: str, version: int, pieces: Iterable[str], path: Path) -> None:
    """Write a document whose content comes as pieces of JSON text."""
    checksum = hashlib.sha256()
    with path.open("wb") as file:
        file.write(_head(kind, version, checksum.hexdigest()))
        for piece in pieces:
            checksum.update(encoded := piece.encode())
            file.write(encoded)
        file.write(_END)
        file.seek(0)
        file.write(_head(kind, version, checksum.hexdigest()))


def _head(kind: str, version: int, checksum: str) -> bytes:
    names = f'"format": "ootrain {kind}", "version": {version}'
    return f'{{{names}, "sha256": "{checksum}", "content": '.encode()


def load_document(
    kind: str,
    version: int,
    data: bytes,
    path: Path,
    remedy: str,
    object_hook: Callable[[dict[str, Any]], Any] | None = None,
) -> Any:
    """The content of a document read from `path`. `remedy` tells what to do about damage."""
    head = _HEAD.match(data)
    if head is None or head[1].decode() != kind:
        raise Damaged(f"{path} is damaged, or is not an ootrain {kind}. {remedy}")
    if int(head[2]) > version:
        raise OotrainError(
            f"{path} has format version {int(head[2])}, and this ootrain reads up to version "
            f"{version}. Upgrade ootrain."
        )
    body = memoryview(data)[head.end() : -len(_END)]
    intact = data.endswith(_END) and hashlib.sha256(body).hexdigest().encode() == head[3]
    if not intact or int(head[2]) < 1:
        raise Damaged(f"{path} is damaged: its checksum does not match. {remedy}")
    try:
        return json.loads(str(body, "utf-8"), object_hook=object_hook)
    except (KeyError, OverflowError, RecursionError, TypeError, ValueError):
        raise Damaged(f"{path} is damaged: it is not valid JSON. {remedy}") from None
