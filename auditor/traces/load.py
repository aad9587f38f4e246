"""From a trace target to what its observer sees."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import narwhals as nw
import pyarrow as pa

from auditor.core.errors import InputError, Problem, Problems
from auditor.core.kinds import Settings
from auditor.traces.dynamic import dynamic_of, history_of
from auditor.traces.engine import Engine, open_engine
from auditor.traces.fields import history_table
from auditor.traces.overview import overview
from auditor.traces.recorded import Recorded, read_target
from auditor.traces.rows import view_of
from auditor.traces.static import profiles_of, static_of
from auditor.traces.target import TraceTarget
from auditor.traces.trace import Dynamic, Trace

__all__ = ["load", "observe", "overview"]


@contextmanager
def load(target: TraceTarget, settings: Settings) -> Iterator[Trace]:
    """Raises one `InputError` with every problem found. Nothing of the trace is left on disk afterwards."""
    with open_engine(settings) as engine:
        settings.progress("Reading the trace")
        yield _observe(engine, read_target(engine, target), target, None)


def observe(trace: Trace, target: TraceTarget) -> Trace:
    """The same files under another hash, protection, merge, drop or observer, without reading them again.

    What the change leaves as it was stays the same object.
    """
    return _observe(trace.engine, trace.recorded, target, trace)


def _observe(engine: Engine, recorded: Recorded, target: TraceTarget, before: Trace | None) -> Trace:
    views = {
        n: view_of(target, n, recorded.lookups.get(n)) for n, spec in target.tables.items() if not spec.drop
    }
    old = (
        {n: view_of(before.target, n, recorded.lookups.get(n)) for n in before.target.tables}
        if before
        else {}
    )
    unchanged = {name for name, view in views.items() if view == old.get(name)}
    problems, tables = Problems(), {}
    static_values: dict[str, pa.Table] = {}
    for name, view in views.items():
        with problems.gather():
            if before and name in unchanged:
                tables[name] = {**before.dynamic, **before.static_reads}[name]
                static_values |= {name: before.static_values[name]} if name in before.static else {}
            elif view.spec.role == "static":
                static_values[name], tables[name] = static_of(
                    engine, recorded, view, by_user=bool(target.user)
                )
            else:
                tables[name] = dynamic_of(engine, recorded, view)
            if not before and (view.hash or not view.spec.hash):
                _check_prior(engine, name, tables[name])
    problems.raise_any()

    dynamic = {name: table for name, table in tables.items() if name not in static_values}
    static = {name: recorded.columns[name] for name in static_values}
    if before and static == before.static and unchanged >= set(static):
        profiles = before.profiles
    else:
        profiles = (
            profiles_of(engine, recorded, {n: views[n] for n in static}, static_values) if static else None
        )
    kept = before.histories if before and target.history == before.target.history else {}
    histories = {
        name: kept[name]
        if name in unchanged and name in kept
        else history_of(engine, recorded, views[name], dynamic[name], target.history.length)
        for name in _followed(engine, target, dynamic)
    }
    return Trace(
        target=target,
        engine=engine,
        dynamic=dynamic,
        static=static,
        static_values=static_values,
        static_reads={name: tables[name] for name in static},
        profiles=profiles,
        groups=recorded.groups,
        histories=histories,
        events=recorded.events,
        users=recorded.people.users,
        events_without_user=recorded.events_without_user,
        users_without_profile=recorded.people.users_without_profile,
        files=recorded.files,
        recorded=recorded,
    )


def _followed(engine: Engine, target: TraceTarget, dynamic: Mapping[str, Dynamic]) -> list[str]:
    """Where the target names no history, a coarse or protected first table must not pass for all."""
    first = history_table(target)
    if first is None or target.history.table or len(dynamic) == 1:
        return [first] if first else []

    def observed_rows(name: str) -> int:
        return int(engine.collect(dynamic[name].vocabulary.select(nw.col("row").n_unique()))[0][0].as_py())

    return list(dict.fromkeys([first, max(dynamic, key=observed_rows)]))


def _check_prior(engine: Engine, name: str, table: Dynamic) -> None:
    """An attacker with the wrong prior finds nothing, and the table would pass."""
    if table.prior is None:
        return
    known = table.vocabulary.join(engine.from_arrow(table.prior.select(["value"])), on="value", how="semi")
    if not engine.collect(known.select(nw.len()))[0][0].as_py():
        cause = "none of its values occurs in the trace; are they spelled alike?"
        raise InputError(Problem(cause, key=("tables", name, "prior")))
