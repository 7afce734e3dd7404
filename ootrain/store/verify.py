"""Checking every byte of a store."""

from dataclasses import dataclass
from pathlib import Path

from ootrain.document import Damaged
from ootrain.runtime import Runtime
from ootrain.store.manifest import REMEDY
from ootrain.store.reader import Store

_MOST_NAMED = 50


@dataclass(frozen=True)
class VerifyResult:
    rows: int
    shards: int
    store_bytes: int


def verify_store(path: Path, runtime: Runtime) -> VerifyResult:
    """Raise one error that names each damaged file, or say how much was found whole."""
    with Store(path) as store:
        blocks = range(len(store.layout.blocks))

        def check_slab(index: int) -> list[int | str]:
            return [_check(store, block, index) for block in blocks]

        runtime.budget.require(store.layout.shard_bytes, "verify a store")
        workers = runtime.budget.workers(runtime.threads, store.layout.shard_bytes)
        problems = [str(problem) for problem in store.metadata_problems]
        checked_bytes = 0
        with runtime.progress.task("Verifying", store.slab_count, "slabs") as advance:
            for outcomes in runtime.ordered(check_slab, range(store.slab_count), workers):
                problems += [outcome for outcome in outcomes if isinstance(outcome, str)]
                checked_bytes += sum(outcome for outcome in outcomes if isinstance(outcome, int))
                advance(1)
        if problems:
            raise Damaged(_report(path, problems))
        return VerifyResult(store.rows, store.slab_count * len(blocks), checked_bytes)


def _check(store: Store, block: int, index: int) -> int | str:
    """The size of a shard, or what is wrong with it."""
    try:
        return store.check_shard(block, index)
    except Damaged as problem:
        return str(problem)


def _report(path: Path, problems: list[str]) -> str:
    lines = [f"  {problem.removesuffix(REMEDY).strip()}" for problem in problems[:_MOST_NAMED]]
    if len(problems) > _MOST_NAMED:
        lines.append(f"  and {len(problems) - _MOST_NAMED:,} more.")
    count = "1 damaged file" if len(problems) == 1 else f"{len(problems):,} damaged files"
    return "\n".join([f"{path} has {count}:", *lines, REMEDY])
