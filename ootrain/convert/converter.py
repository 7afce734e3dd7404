"""`convert`: tables into a new store, or onto the end of one."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ootrain.atomic import refuse_overlap
from ootrain.convert import history, memory
from ootrain.convert.choice import Choice, choose_columns
from ootrain.convert.encoder import columns_of, conventions_of
from ootrain.convert.filling import State, fill_store
from ootrain.convert.journal import Journal
from ootrain.convert.preparation import examine, reserve
from ootrain.convert.respelling import refuse_respelt, warn_of_twins
from ootrain.convert.survey import draw_sample
from ootrain.convert.tally import Tally
from ootrain.errors import OotrainError, TryAgain, UsageError
from ootrain.options import ColumnOptions, TextOptions
from ootrain.runtime import Runtime
from ootrain.schema import ROLE_DTYPES, Schema
from ootrain.settings import flag
from ootrain.store import commit
from ootrain.store.manifest import Manifest
from ootrain.store.reader import is_store, open_store
from ootrain.store.writer import StoreWriter
from ootrain.tables.sources import Inputs, Source, open_sources
from ootrain.tables.table import Table


@dataclass(frozen=True)
class Drift:
    """How the appended rows of one column differ from those that its bins were chosen for."""

    column: str
    rows_outside: int = 0  # below or above `known_range`
    known_range: tuple[float, float] | None = None
    new_range: tuple[float, float] | None = None
    new_levels: int = 0
    rows_unkept: int = 0


@dataclass(frozen=True)
class ConvertResult:
    rows: int
    rows_added: int
    files_added: int
    manifest: Manifest
    drift: list[Drift] = field(default_factory=list)


def convert_tables(
    inputs: Inputs,
    output: Path,
    columns: ColumnOptions,
    text: TextOptions,
    runtime: Runtime,
    *,
    like: Schema | None = None,
    append: bool = False,
    overwrite: bool = False,
) -> ConvertResult:
    """The caller holds the output's lock. The same call again carries on from a checkpoint."""
    if append and overwrite:
        raise UsageError("--append and --overwrite cannot be used together.")
    with _working_beside(output, runtime), open_sources(inputs, runtime) as sources:
        refuse_overlap(output, (source.path for source in sources))
        recipe = _digest([asdict(columns), asdict(text), like and like.to_json()])
        records = [history.record_of(source) for source in sources]
        if not (append or overwrite) and (done := _already_made(output, recipe, sources, records)):
            runtime.progress.note(f"{output} was already made from these files and options.")
            return ConvertResult(done.rows, 0, 0, done)
        job = _digest([recipe, records, [source.folder_keys for source in sources]])
        writer = StoreWriter(output, job, append=append, overwrite=overwrite)
        with runtime.at_most(memory.MOST_THREADS), writer, memory.reading_scope(runtime):
            return _Conversion(writer, job, recipe, columns, text, like, runtime).run(
                sources, records
            )


@contextmanager
def _working_beside(output: Path, runtime: Runtime) -> Iterator[None]:
    """The survey's checkpoint goes when the job is done, or has failed for good."""
    users_scratch, runtime.scratch = runtime.scratch, runtime.scratch or output.absolute().parent
    try:
        yield
        commit.survey_file(output).unlink(missing_ok=True)
    except OotrainError as error:
        if not isinstance(error, TryAgain | UsageError):
            commit.survey_file(output).unlink(missing_ok=True)
        raise
    finally:
        runtime.scratch = users_scratch


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _already_made(
    output: Path, recipe: str, sources: list[Source], records: list[history.Record]
) -> Manifest | None:
    """A run that was killed just after it committed has nothing left to do."""
    commit.recover(output)
    if not is_store(output):
        return None
    with open_store(output) as store:
        manifest = store.manifest
    same = manifest.settings.get("recipe") == recipe and len(manifest.sources) == len(records)
    unchanged = map(history.is_unchanged, sources, records, manifest.sources)
    return manifest if same and all(unchanged) else None


class _Conversion:
    def __init__(
        self,
        writer: StoreWriter,
        job: str,
        recipe: str,
        columns: ColumnOptions,
        text: TextOptions,
        like: Schema | None,
        runtime: Runtime,
    ) -> None:
        self._writer, self._recipe, self._text, self._runtime = writer, recipe, text, runtime
        self._job = job
        self._base = writer.base.manifest if writer.base else None
        self._columns, self._like = columns, like
        if self._base:
            self._columns, self._like = (
                _options_of_append(self._base, columns, like),
                self._base.schema,
            )
        self._conventions = conventions_of(text, self._like)

    def run(self, sources: list[Source], records: list[history.Record]) -> ConvertResult:
        base, runtime = self._base, self._runtime
        if base:
            sources = history.new_sources(sources, base.sources)
            records = [history.record_of(source) for source in sources]
        table = Table(sources, self._text, runtime)
        if not table.files:
            return self._nothing_to_add(sources)
        choice = choose_columns(table, self._columns, self._like)
        reserve(table, choice, runtime)
        state = self._resume(table) or self._survey(table, choice)
        if state is None:
            return self._nothing_to_add(sources)
        known = Tally.from_json(base.settings["first_tally"]) if base else None
        state = fill_store(self._writer, table, state, self._conventions, choice, known, runtime)
        if skipped := table.skipped_rows():
            runtime.progress.note(skipped)
        warn_of_twins(state.schema, runtime.progress)
        manifest = self._commit(state, choice, records)
        drift = _drift(base.schema, known, state) if base and known else []
        return ConvertResult(manifest.rows, state.rows, len(sources), manifest, drift)

    def _nothing_to_add(self, sources: list[Source]) -> ConvertResult:
        if not self._base:
            where = sources[0].name if len(sources) == 1 else f"any of the {len(sources)} files"
            raise OotrainError(f"There are no rows in {where}. Check the input.")
        return ConvertResult(self._base.rows, 0, 0, self._base)

    def _resume(self, table: Table) -> State | None:
        saved = self._writer.resume()
        if self._writer.discarded_checkpoint:
            self._runtime.progress.note("Starting afresh: the checkpoint was for another job.")
        if saved is None:
            return None
        self._runtime.progress.note("Carrying on from the checkpoint.")
        return State.from_json(saved, table)

    def _survey(self, table: Table, choice: Choice) -> State | None:
        started_at = time.monotonic()
        if self._like:
            refuse_respelt(table, self._like, self._conventions)
        job = _digest([self._job, self._base and self._base.fingerprint])
        draw = partial(draw_sample, journal=Journal(commit.survey_file(self._writer.path), job))
        findings = examine(table, choice, self._conventions, self._runtime, draw)
        if findings is None:
            return None
        tally = Tally.empty(len(columns_of(findings.schema)))
        return State(findings.schema, findings.rows, findings.unique, tally, started_at)

    def _commit(self, state: State, choice: Choice, records: list[history.Record]) -> Manifest:
        base, rows, tally, unique = self._base, state.rows, state.tally, state.unique
        settings: dict[str, Any] = {
            "recipe": self._recipe,
            "header": choice.header,
            "max_bin": choice.max_bin,
            "max_categories": choice.max_categories,
            "first_tally": tally.to_json(),
        }
        if base:
            settings = base.settings | {"recipe": None}
            rows += base.rows
            tally += Tally.from_json(settings.get("tally", settings["first_tally"]))
            settings["tally"] = tally.to_json()
            unique = frozenset(name for name, seen in base.statistics.items() if seen.unique)
            records = [*base.sources, *records]
        statistics = tally.statistics(columns_of(state.schema), rows, unique)
        return self._writer.commit(state.schema, rows, statistics, records, settings)


def _options_of_append(
    base: Manifest, columns: ColumnOptions, like: Schema | None
) -> ColumnOptions:
    """The store's own roles and limits. The same options may be given again, but no others."""
    roles = {role: column.name for role, column in base.schema.roles.items()}
    limits = {name: base.settings[name] for name in ("max_bin", "max_categories")}
    settled: dict[str, Any] = dict.fromkeys(ROLE_DTYPES) | roles | limits
    for name, value in settled.items():
        if getattr(columns, name) not in (None, value):
            made = f"with {flag(name)} {value}" if value else f"without {flag(name)}"
            raise UsageError(f"The store was made {made}, and an append cannot change that.")
    stored = {feature.name: feature for feature in base.schema.features}
    if like and not all(f.name in stored and stored[f.name].extends(f) for f in like.features):
        raise UsageError("The store's bins are not those of --like. Append without it.")
    return replace(columns, **settled)


def _drift(before: Schema, known: Tally, state: State) -> list[Drift]:
    found, new = [], state.tally
    for at, (old, column) in enumerate(zip(before.features, state.schema.features, strict=True)):
        if column.categorical:
            added = len(column.levels) - len(old.levels)
            if added or new.unkept[at]:
                found.append(Drift(column.name, new_levels=added, rows_unkept=int(new.unkept[at])))
        elif new.outside[at]:
            was, now = ((float(each.least[at]), float(each.greatest[at])) for each in (known, new))
            found.append(Drift(column.name, int(new.outside[at]), was, now))
    return found
