"""Compiled kernels, kept on disk between runs.

Numba's own cache does not suit unattended jobs: it raises when it cannot write, its key leaves out
compile flags and other files, and a kill or a second process can leave its index pointing at the
wrong code. Here each compiled kernel is one checksummed file, named by all that it depends on.
"""

import hashlib
import os
import pickle
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from ootrain.kernels.notice import compile_listeners

_CHECKSUM_BYTES = 32
_KERNEL_IMPORT = re.compile(r"^from ootrain\.kernels\.(\w+) import", re.MULTILINE)


def _candidate_folders() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen) / "ootrain"
    if caches := os.environ.get("XDG_CACHE_HOME"):
        yield Path(caches) / "ootrain"
    with suppress(RuntimeError):  # no home folder
        yield Path.home() / ".cache" / "ootrain"
    with suppress(OSError):  # no temporary folder
        yield Path(tempfile.gettempdir()) / f"ootrain-{os.getuid()}"


@cache
def cache_folder() -> Path | None:
    """The first folder that we, and nobody else, can write to: what it holds will be run."""
    for folder in _candidate_folders():
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            status = folder.lstat()
            private = status.st_uid == os.getuid() and not status.st_mode & 0o022
            if private and stat.S_ISDIR(status.st_mode) and os.access(folder, os.W_OK):
                return folder
    return None


@cache
def _source_hash(path: str) -> str:
    """Of a file and of the kernel files that it imports, whose constants are compiled into it."""
    source = Path(path).read_bytes()
    names = dict.fromkeys(["jit", "intrinsics", *_KERNEL_IMPORT.findall(source.decode())])
    imported = (Path(__file__).with_name(f"{name}.py").read_bytes() for name in names)
    return hashlib.sha256(source + b"".join(imported)).hexdigest()


def _forget_bitcode(compiled: Any) -> None:
    """Numba keeps it for inlining, which is only for helpers. Loading needs just two of its names,
    and parsing the rest would be most of the time."""
    names = compiled.fndesc.llvm_func_name, compiled.fndesc.llvm_cpython_wrapper_name
    text = "\n".join(f'@"{name}" = global i8 0' for name in names)
    compiled.library._shared_module = llvmlite.binding.parse_assembly(text)


class KernelCache(NullCache):
    """Takes the place of the cache in a numba dispatcher."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._source_hash = _source_hash(function.__code__.co_filename)

    def load_overload(self, signature: Any, context: Any) -> Any:
        file = self._file(signature, context.codegen())
        content = b""
        with suppress(OSError):
            content = file.read_bytes() if file else b""
        checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(pickled).digest() == checksum:
            # Loading needs the runtime's symbols, but none of the compiler's slow imports.
            rtsys.initialize(context)
            return CompileResult._rebuild(context, *pickle.loads(pickled))
        for listener in compile_listeners:
            listener()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        file = self._file(signature, compiled.codegen)
        if file and not compiled.library.has_dynamic_globals:
            _forget_bitcode(compiled)
            pickled = serialize.dumps(compiled._reduce())
            with suppress(OSError):  # A file left half-written fails its checksum.
                file.write_bytes(hashlib.sha256(pickled).digest() + pickled)

    def _file(self, signature: Any, codegen: Any) -> Path | None:
        folder, function = cache_folder(), self._function
        captured = [repr(cell.cell_contents) for cell in function.__closure__ or ()]
        code = [self._source_hash, function.__qualname__, function.__code__.co_firstlineno]
        tools = [sys.version, numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple()]
        key = hashlib.sha256(repr([code, captured, signature, tools]).encode()).hexdigest()
        return folder / f"{function.__name__}-{key[:32]}" if folder else None
