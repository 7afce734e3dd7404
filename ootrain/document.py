"""Strict JSON files that carry their kind, their format version and their own checksum.

    {"format": "ootrain store", "version": 1, "sha256": "...", "content": {...}}

The checksum covers the bytes of `content` exactly as they stand in the file.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from ootrain.errors import OotrainError

_HEAD = re.compile(
    rb'\{"format": "ootrain ([a-z ]+)", "version": (\d{1,9}), '
    rb'(?:"sha256": "([0-9a-f]{64})", "content": )?'
)
_END = b"}\n"


class Damaged(OotrainError):
    """A file of ours is not as it was written."""


def dump_document(kind: str, version: int, content: Any) -> bytes:
    body = json.dumps(content, allow_nan=False, separators=(",", ":")).encode()
    checksum = hashlib.sha256(body).hexdigest()
    head = (
        f'{{"format": "ootrain {kind}", "version": {version}, "sha256": "{checksum}", "content": '
    )
    return head.encode() + body + _END


def load_document(kind: str, version: int, data: bytes, path: Path, remedy: str) -> Any:
    """The content of a document read from `path`. `remedy` tells what to do about damage."""
    head = _HEAD.match(data)
    if head is None or head[1].decode() != kind:
        raise Damaged(f"{path} is damaged, or is not an ootrain {kind}. {remedy}")
    if int(head[2]) > version:
        raise OotrainError(
            f"{path} has format version {int(head[2])}, and this ootrain reads up to version "
            f"{version}. Upgrade ootrain."
        )
    body = data[head.end() : -len(_END)]
    intact = data.endswith(_END) and hashlib.sha256(body).hexdigest().encode() == head[3]
    if not intact or int(head[2]) < 1:
        raise Damaged(f"{path} is damaged: its checksum does not match. {remedy}")
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise Damaged(f"{path} is damaged: it is not valid JSON. {remedy}") from None
