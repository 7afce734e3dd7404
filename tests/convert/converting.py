"""Convert real files, and read the store back."""

import tempfile
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pytest

import ootrain.tables  # noqa: F401
from ootrain.budget import Budget
from ootrain.convert import sample
from ootrain.convert.converter import ConvertResult, convert_tables
from ootrain.convert.stream import read_slabs
from ootrain.errors import OotrainError
from ootrain.options import ColumnOptions, TextOptions
from ootrain.progress import Progress
from ootrain.runtime import Runtime
from ootrain.slab import Slab
from ootrain.store import commit, layout, reader
from ootrain.store.reader import open_store
from ootrain.tables import csv_file, parquet_runs, parquet_stretch

_TEXT_OPTIONS = {field.name for field in fields(TextOptions)}


class Notes(Progress):
    def __init__(self):
        self.notes = []

    def note(self, message):
        self.notes.append(message)

    def warn(self, message):
        self.notes.append(f"Warning: {message}")


def runtime(memory=2 * 10**9, threads=2, progress=None):
    return Runtime(Budget(memory), threads, progress=progress or Notes())


def shrink(monkeypatch, slab_rows=512, block_bytes=4096, sample_rows=None, batch_rows=128):
    """Make a small table span many slabs, blocks and batches."""
    monkeypatch.setattr(layout, "LARGEST_SLAB_ROWS", slab_rows)
    monkeypatch.setattr(reader, "_SLAB_ROWS", [slab_rows])
    monkeypatch.setattr(csv_file, "_LEAST_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(csv_file, "BLOCK_BYTES_A_COLUMN", 1)
    monkeypatch.setattr(csv_file, "LANDMARK_BYTES", 2 * block_bytes)
    monkeypatch.setattr(parquet_stretch, "_BATCH_ROWS", batch_rows)
    monkeypatch.setattr(parquet_runs, "_SMALL_FILE_ROWS", 200)
    if sample_rows:
        monkeypatch.setattr(sample, "_MOST_ROWS", sample_rows)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_parquet(path, columns, **options):
    import pyarrow as pa
    import pyarrow.parquet as pq

    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


@dataclass
class Stored:
    path: Path
    result: ConvertResult
    codes: dict
    roles: dict

    @property
    def schema(self):
        return self.result.manifest.schema

    @property
    def fingerprint(self):
        return self.result.manifest.fingerprint

    def column(self, name):
        return self.schema.features[self.schema.names.index(name)]

    def statistics(self, name):
        return self.result.manifest.statistics[name]

    def words(self, name):
        levels = (None, *self.column(name).levels)
        return [levels[code] for code in self.codes[name]]


def convert(*inputs, output=None, run=None, like=None, append=False, overwrite=False, **options):
    if output is None:
        parent = next(folder for folder in Path(inputs[0]).parents if folder.is_dir())
        output = Path(tempfile.mkdtemp(prefix=".store", dir=parent)) / "store"
    text = TextOptions(**{name: options.pop(name) for name in _TEXT_OPTIONS & set(options)})
    result = convert_tables(
        [str(each) for each in inputs],
        output,
        ColumnOptions(**options),
        text,
        run or runtime(),
        like=like,
        append=append,
        overwrite=overwrite,
    )
    commit.discard_staged(output)
    parts = []
    with open_store(output) as store:
        slab = Slab(result.manifest.schema, store.slab_rows)
        for index in range(-(-store.rows // store.slab_rows)):
            store.read(index, slab)
            parts.append(_copied(slab))
    return Stored(output, result, *_joined(parts))


def refusal(*inputs, **options):
    with pytest.raises(OotrainError) as caught:
        convert(*inputs, **options)
    return str(caught.value)


def stream(schema, *inputs, keep=(), run=None, **text):
    """The codes, the roles and the kept columns that scoring would see."""
    import pyarrow as pa

    def work(slab, kept):
        return _copied(slab), kept

    names = [str(each) for each in inputs]
    found = list(read_slabs(names, schema, TextOptions(**text), run or runtime(), work, keep))
    return *_joined([part for part, _ in found]), pa.concat_tables([kept for _, kept in found])


def _copied(slab):
    codes = zip(slab.schema.names, slab.codes, strict=True)
    return [
        {name: column[: slab.rows].copy() for name, column in columns}
        for columns in (codes, slab.roles.items())
    ]


def _joined(parts):
    return [
        {name: np.concatenate([each[name] for each in side]).tolist() for name in side[0]}
        for side in zip(*parts, strict=True)
    ]
