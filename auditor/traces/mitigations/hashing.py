"""Keyed hashing and key rotation. They hide which value a row stands for, but not who reads it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from auditor.core.kinds import Candidate, Mitigation, Settings
from auditor.core.measurements import Metric
from auditor.core.report import Finding
from auditor.traces.dynamic import MAX_PERIODS
from auditor.traces.hashes import table_size
from auditor.traces.load import changed
from auditor.traces.mitigations.labels import listed
from auditor.traces.table_spec import HashSpec
from auditor.traces.table_stats import table_stats
from auditor.traces.trace import DAY, TableAccesses, Trace

ROWS_PER_VALUE = 10
"""For a table that had no hash. About a tenth of the values then share a row."""
MANY_VALUES = 50
"""Fewer values than this are told apart by their frequencies, whatever the hash."""
MIN_PERIODS = 3
"""Rotation is measured only where the trace spans this many keys."""
ROTATION_LEAKS = (
    "This is the figure for one key's lifetime. An observer who follows users across a rotation can match "
    "old rows with new ones and do better, so no plan rests on rotation."
)


def _keyed_hash_candidates(
    trace: Trace, findings: Sequence[Finding], settings: Settings
) -> Iterator[Candidate[Trace]]:
    tables = {
        name: table for name, table in _tables_with_findings(trace, findings).items() if not _is_secret(table)
    }
    large = {name: table for name, table in tables.items() if table_stats(trace, table).values >= MANY_VALUES}
    if tables := large or tables:
        label = f"SipHash with a secret key for {listed(list(tables))}"
        candidate = _siphash_candidate(trace, tables, label, None, settings)
        # Among few values a pass is the luck of the stand-in key, which the real one need not share.
        yield candidate if large else replace(candidate, reference=True)


def _rotation_candidates(
    trace: Trace, findings: Sequence[Finding], settings: Settings
) -> Iterator[Candidate[Trace]]:
    days = _rotation_days(trace)
    tables = {
        name: table
        for name, table in _tables_with_findings(trace, findings).items()
        if name in trace.dynamic and not (table.spec.hash and table.spec.hash.rotate_days)
    }
    if tables and days:
        label = f"A new secret key each {'week' if days == 7 else 'day'} for {listed(list(tables))}"
        candidate = _siphash_candidate(trace, tables, label, days, settings)
        yield replace(candidate, facts={"still_leaks": ROTATION_LEAKS}, reference=True)


def _siphash_candidate(
    trace: Trace, tables: dict[str, TableAccesses], label: str, days: int | None, settings: Settings
) -> Candidate[Trace]:
    """Return the candidate that puts these tables behind a secret hash, rotated every `days` if given."""
    changes: dict[str, dict[str, object]] = {}
    lines: dict[str, dict[str, Any]] = {}
    values = sharing = 0
    for name, table in tables.items():
        old, count = table.spec.hash, table_stats(trace, table).values
        fields: dict[str, Any] = {"rotate_days": days} if days else {}
        if old and _is_secret(table):
            new = old.model_copy(update=fields)
        else:
            size = table_size(old, table.lookup) if old else max(table.spec.size or 0, ROWS_PER_VALUE * count)
            fields = {"scheme": "siphash", "size": size, **fields}
            kept = old.model_dump(include={"prefix", "mask", "rotate_days"}) if old else {}
            # Any key measures as well as the real one, which only the deployment should know.
            stand_in = settings.rng("keyed_hashing", name).integers(2**63, size=2).tolist()
            new = HashSpec.model_validate({**kept, **fields, "key": stand_in})
            fields["key_env"] = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII).upper() + "_HASH_KEY"
            fields |= _reset_lines(old) if old else {}
        changes[name] = {"hash": new, "size": None}
        lines[name] = {"hash": fields} | ({"size": None} if table.spec.size else {})
        if new.size and not old:  # a table that was hashed keeps its size, and so its collisions
            # The expected number of values that collide under a uniform hash.
            sharing += round(count * (1 - (1 - 1 / new.size) ** (count - 1)))
        values += count
    cost = {"values_sharing_a_row": Metric(value=sharing / values, estimate=True)} if sharing else {}
    return Candidate(
        label=label,
        apply=partial(changed, changes=changes, raw=True),
        lines=({} if trace.target.raw else {"values": "raw"}) | {"tables": lines},
        cost=cost | {"table_rebuilds_per_year": Metric(value=round(365 / days) if days else 0)},
        reference=bool(sharing) and not settings.constraints.max_quality_loss,
    )


def _reset_lines(old: HashSpec) -> dict[str, object]:
    """Return the lines that undo those keys of the old hash which its replacement does not take."""
    names = ("key", "variant", "divisor", "file", "default", "public")
    defaults = {name: HashSpec.model_fields[name].default for name in names}
    return {name: default for name, default in defaults.items() if getattr(old, name) != default}


def _tables_with_findings(trace: Trace, findings: Sequence[Finding]) -> dict[str, TableAccesses]:
    subjects = {finding.subject for finding in findings}
    return {name: table for name, table in trace.tables.items() if name in subjects}


def _is_secret(table: TableAccesses) -> bool:
    """Tell whether the hash is secret. A shift is not: a few dozen accesses give its key away."""
    spec = table.spec.hash
    return spec is not None and spec.keyed and spec.scheme != "shift"


def _rotation_days(trace: Trace) -> int | None:
    """Return a week, or a day for a short trace, or None if neither period suits the trace's span."""
    first, last = trace.recorded.span or (0, 0)
    return next((days for days in (7, 1) if MIN_PERIODS <= (last - first) / DAY / days < MAX_PERIODS), None)


def _needs_raw_values(trace: Trace) -> str | None:
    if trace.target.raw or not any(spec.hash for spec in trace.target.tables.values()):
        return None
    return "The trace holds hashed rows. Record the raw values to measure another hash."


def _needs_time_span(trace: Trace) -> str | None:
    if _rotation_days(trace) is None:
        return "Rotation is measured on a trace whose `time` column spans three days or more."
    return _needs_raw_values(trace)


KEYED_HASHING = Mitigation(
    "keyed_hashing",
    ("hash_inversion",),
    _keyed_hash_candidates,
    unmeasurable=_needs_raw_values,
    side_effects=("identification", "sensitive_attribute", "reidentification"),
)
KEY_ROTATION = Mitigation(
    "key_rotation", ("hash_inversion",), _rotation_candidates, unmeasurable=_needs_time_span
)
