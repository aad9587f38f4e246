"""From a trace target to what its observer sees."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from auditor.core.cache import Cache
from auditor.core.errors import InputError, Problem, Problems
from auditor.core.kinds import Settings
from auditor.traces.claims import Recordings, check_sizes, recordings_of
from auditor.traces.dynamic import observe_dynamic
from auditor.traces.engines import Engine, count_lines, open_engine
from auditor.traces.io.recorded import Recorded, read_target
from auditor.traces.rows import row_mapping
from auditor.traces.static import StaticRows, observe_profiles, observe_static
from auditor.traces.target import TraceTarget
from auditor.traces.trace import TableAccesses, Trace
from auditor.traces.verification import verify

Changes = Mapping[str, dict[str, object]]
"""For each table, its new fields."""


@contextmanager
def load(target: TraceTarget, settings: Settings) -> Iterator[Trace]:
    """Read a trace target. Nothing of the trace is left on disk afterwards.

    Raises one `InputError` with every problem found.
    """
    with open_engine(settings) as engine:
        settings.progress("Reading the trace")
        recorded, recordings = read_target(engine, target), recordings_of(target)
        check_sizes(target, recordings)
        yield _observe(engine, settings.cache, recorded, recordings, target, check_priors=True)


def observe(trace: Trace, target: TraceTarget) -> Trace:
    """Return the trace under another hash, protection, merge, drop or observer, without reading it again.

    A table that is seen as it has been before is the same object, and so keeps what was computed from it.
    """
    return _observe(trace.engine, trace.cache, trace.recorded, trace.recordings, target, check_priors=False)


def changed(trace: Trace, changes: Changes, *, raw: bool = False) -> Trace:
    """Return the trace with these tables changed. With `raw`, its values now count as a hash's input."""
    target = trace.target.model_copy(update={"values": "raw"}) if raw else trace.target
    return observe(trace, target.with_tables(changes))


def without_rotation(trace: Trace) -> Changes:
    """Return the changes that keep one secret for each table that has several in turn."""
    return {
        name: {"hash": table.spec.hash.model_copy(update={"rotate_days": None})}
        for name, table in trace.tables.items()
        if table.spec.hash and table.periods > 1
    }


def reread(trace: Trace, changes: Changes, **keys: str) -> Trace | None:
    """Read the files again with some tables changed or added, and these keys of the target set.

    A table that the files cannot supply in this way stays as it is. Returns None if that holds for all.
    """
    while changes or keys:
        target = trace.target.with_tables(changes).model_copy(update=keys)
        try:
            recorded = read_target(trace.engine, target)
            return _observe(trace.engine, trace.cache, recorded, trace.recordings, target, check_priors=False)
        except InputError as error:
            absent = {problem.key[1] for problem in error.problems if problem.key[:1] == ("tables",)}
            if absent.isdisjoint(changes):
                raise
            changes = {name: fields for name, fields in changes.items() if name not in absent}
    return None


def _observe(
    engine: Engine,
    cache: Cache,
    recorded: Recorded,
    recordings: Recordings,
    target: TraceTarget,
    *,
    check_priors: bool,
) -> Trace:
    mappings = {
        n: row_mapping(target, n, recorded.lookups.get(n))
        for n, spec in target.tables.items()
        if not spec.drop
    }
    problems, tables = Problems(), {}
    static_rows: dict[str, StaticRows] = {}
    for name, mapping in mappings.items():
        with problems.gather():
            if mapping.spec.read_as == "static":
                static_rows[name] = cache.call(
                    observe_static, engine, recorded, mapping, by_user=bool(target.user)
                )
                table = static_rows[name].reads
            else:
                table = cache.call(observe_dynamic, engine, recorded, mapping)
            tables[name] = cache.call(_with_verification, engine, recorded, name, table)
            if check_priors and (mapping.hash or not mapping.spec.hash):
                _check_prior(engine, name, tables[name])
    problems.raise_any()

    dynamic = {name: table for name, table in tables.items() if name not in static_rows}
    static = {name: recorded.columns[name] for name in static_rows}
    profiles = None
    if shown := tuple((mappings[name], rows) for name, rows in static_rows.items()):
        profiles = cache.call(observe_profiles, engine, recorded, shown)
    return Trace(
        target=target,
        engine=engine,
        cache=cache,
        dynamic=dynamic,
        static=static,
        static_values={name: rows.cells for name, rows in static_rows.items()},
        static_reads={name: tables[name] for name in static},
        profiles=profiles,
        recorded=recorded,
        recordings=recordings,
    )


def _with_verification(engine: Engine, recorded: Recorded, name: str, table: TableAccesses) -> TableAccesses:
    return replace(table, verification=verify(engine, recorded, name, table))


def _check_prior(engine: Engine, name: str, table: TableAccesses) -> None:
    """Refuse a prior that shares no value with the trace: its attacker would find nothing, and pass."""
    if table.prior is None:
        return
    known = table.vocabulary.join(engine.from_arrow(table.prior.select(["value"])), on="value", how="semi")
    if not count_lines(engine, known):
        cause = "none of its values occurs in the trace; are they spelled alike?"
        raise InputError(Problem(cause, key=("tables", name, "prior")))
