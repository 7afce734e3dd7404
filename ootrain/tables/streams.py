"""A text file as a stream of UTF-8 bytes, whatever its compression and its encoding."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from isal import igzip, isal_zlib

from ootrain.errors import OotrainError
from ootrain.options import TextOptions
from ootrain.tables.sources import Source

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
_SHORT_READ_BYTES = 65536


class _ShortReads(io.RawIOBase):
    """ISA-L reads half a megabyte ahead, and `plan` judges a file's rows by how far it has read."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._file = file

    def readinto(self, buffer: Any) -> int:
        return int(self._file.readinto(memoryview(buffer)[:_SHORT_READ_BYTES]))

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._file.seek(offset, whence))


@contextmanager
def open_text(source: Source, text: TextOptions) -> Iterator[tuple[pa.NativeFile, pa.NativeFile]]:
    """A stream of UTF-8 bytes, and the file under it."""
    source.check_unchanged()
    with pa.OSFile(bytes(source.path)) as file:
        file.seek(0)
        compression = COMPRESSIONS.get(source.path.suffix.lower())
        if compression == "gzip":  # ISA-L inflates twice as fast as Arrow's zlib
            stream = pa.PythonFile(igzip.GzipFile(fileobj=_ShortReads(file), mode="rb"), "r")
        else:
            stream = pa.input_stream(file, compression=compression)
        yield pa.transcoding_input_stream(stream, text.encoding or "utf-8", "utf-8"), file


@contextmanager
def reading_text(source: Source, line: int) -> Iterator[None]:
    """Explain a failure to decompress or decode the text after `line`."""
    try:
        yield
    except UnicodeError as error:
        raise OotrainError(
            f"{source.name}, after line {line}: the text does not fit --encoding ({error})."
        ) from None
    except (OSError, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
        source.check_unchanged()
        raise OotrainError(
            f"{source.name}, after line {line}: the file is cut short or damaged ({error}). "
            "Fetch or write it again."
        ) from None
