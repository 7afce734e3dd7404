"""Timing the Python functions as a peer's are timed: each call alone, with the libraries loaded."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

import ootrain


def seconds_of(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def time_calls(
    source: Path, test: Path, scratch: Path, converting: dict[str, Any], training: dict[str, Any]
) -> dict[str, float]:
    """`predict` is of a pandas frame, by a model that has not been used before."""
    frame = pq.read_table(test).to_pandas(strings_to_categorical=True)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        store, model = Path(folder, "s.zarr"), Path(folder, "model.json")
        ootrain.convert(frame[:2000], store, **converting)
        ootrain.train(store, model, **training | {"num_iterations": 1}).model.predict(frame[:2000])
        return {
            "convert": seconds_of(ootrain.convert, source, store, overwrite=True, **converting),
            "train": seconds_of(ootrain.train, store, model, **training),
            "predict": seconds_of(ootrain.load(model).predict, frame, threads=training["threads"]),
        }
