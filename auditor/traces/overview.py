"""What a trace turned out to hold, before any attack."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta

import pyarrow.compute as pc

from auditor.core.measurements import Facts
from auditor.core.report import Overview
from auditor.tables.files import file_rows, file_warnings
from auditor.traces.claims import listed_as_no_table
from auditor.traces.recorder.provenance import recording_notes, recording_warnings
from auditor.traces.table_stats import table_stats
from auditor.traces.trace import DAY, Trace

DATED = range(10**14, 10**17)
"""Smaller times count from the start of the recording, and have no date."""


def overview(trace: Trace) -> Overview:
    """Return the counts, notes and warnings that describe a trace in the report."""
    facts: Facts = {
        "events": trace.events,
        "users": trace.users if trace.target.user else None,
        "events_without_user": trace.events_without_user,
        "users_without_profile": trace.recorded.people.users_without_profile,
        "observer": trace.target.observer.granularity,
    }
    period = None
    if span := trace.recorded.span:
        facts["days"] = round((span[1] - span[0]) / DAY, 2)
        if span[0] in DATED and span[1] in DATED:
            first, last = (datetime(1970, 1, 1) + timedelta(microseconds=time) for time in span)
            period = first.date(), last.date()
            facts |= {"first_day": first.date().isoformat(), "last_day": last.date().isoformat()}
    tables = tuple(_table(trace, name) for name in trace.target.tables)
    recordings = list(filter(None, trace.recordings.values()))
    return Overview(
        period=period,
        facts=facts,
        tables={"tables": tables, "files": file_rows(trace.recorded.reads)},
        notes=(*_notes(trace), *recording_notes(recordings)),
        warnings=(*_warnings(trace), *recording_warnings(recordings)),
    )


def _table(trace: Trace, name: str) -> Facts:
    spec, values, rows = trace.target.tables[name], None, None
    if name in trace.dynamic:
        counted = table_stats(trace, trace.dynamic[name])
        values, rows = counted.values, counted.rows
    elif name in trace.static:
        values, rows = (
            len(trace.static_values[name]),
            pc.count_distinct(trace.static_values[name]["row"]).as_py(),
        )
    return {
        "table": name,
        "role": "dropped" if spec.drop else spec.role,
        "values": values,
        "observed_rows": rows,
        "accesses": trace.recorded.accesses.get(name),
        "hash": spec.hash.scheme if spec.hash else None,
        "protection": spec.protection,
        "verified": not spec.drop and (trace.dynamic.get(name) or trace.static_reads[name]).verified,
    }


def _notes(trace: Trace) -> Iterator[str]:
    if trace.target.user and trace.events_without_user:
        yield f"Events without a user ({trace.events_without_user:,}) count only where no user is needed."
    if trace.target.time and (untimed := trace.recorded.events_without_time):
        yield f"Events without a time ({untimed:,}) are left out of histories."
    if unprofiled := trace.recorded.people.users_without_profile:
        yield f"Users without a profile ({unprofiled:,}) are left out where one is needed."
    if trace.target.sample:
        yield "The trace holds only some of the users."
    if listed := listed_as_no_table(trace):
        yield f"The target says that these columns feed no table: {', '.join(listed)}."


def _warnings(trace: Trace) -> Iterator[str]:
    yield from (*file_warnings(trace.recorded.reads), *trace.recorded.warnings)
    if trace.recorded.people.users_without_profile * 2 > trace.users:
        yield "Most users of the trace have no profile. Findings on profiles cover only those who have one."
