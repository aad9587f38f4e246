"""Generalisation: merge values of static tables, or drop tables, until every bucket holds k users."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import pyarrow.compute as pc

from auditor.core.kinds import Candidate, Mitigation, Settings
from auditor.core.measurements import Metric, Metrics
from auditor.core.report import Finding
from auditor.stats.intervals import Ints
from auditor.traces.load import changed
from auditor.traces.mitigations.labels import label_of, listed
from auditor.traces.mitigations.lattice import Buckets, Level, best_levels, build_hierarchy, make_level
from auditor.traces.table_spec import TableSpec

if TYPE_CHECKING:
    import pyarrow as pa

    from auditor.stats.intervals import Floats
    from auditor.traces.trace import Trace

MAX_BUCKETS = 500_000
"""With more, the tables with the most values are dropped before the search."""
MAX_NAMED = 1000
"""The most values of one table that the target file is to list."""


@dataclass(frozen=True)
class ValueHierarchy:
    """The values of one static table, and the ways in which they can be merged."""

    spec: TableSpec
    values: list[str]
    bucket_values: Ints
    """For each bucket, its place in `values`."""
    unnamed: np.typing.NDArray[np.bool_]
    """Values so rare that naming them would point at their users."""
    levels: list[Level]
    """The first is the table as the observer sees it now, and the last is no table."""


def _candidates(trace: Trace, findings: Sequence[Finding], settings: Settings) -> Iterator[Candidate[Trace]]:
    k = max(map(_required_k, findings))
    fields, cost = _smallest_change(trace, k)
    if not fields:
        return
    dropped = [name for name in trace.static if "drop" in fields.get(name, {})]
    merged = [name for name in trace.static if name in fields and name not in dropped]
    steps = (("merge values of", merged), ("drop", dropped))
    yield Candidate(
        label=label_of(f"{verb} {listed(names)}" for verb, names in steps if names),
        apply=partial(changed, changes={name: _parse_fields(change) for name, change in fields.items()}),
        lines={"tables": fields},
        cost=cost,
        facts={"k": k},
        reference=not settings.constraints.max_quality_loss,  # a trace cannot show how much the model loses
    )


def _smallest_change(trace: Trace, k: int) -> tuple[dict[str, dict[str, Any]], Metrics]:
    """Return each changed table's new fields, and the cost; nothing if the trace has fewer than k users."""
    names = [name for name in trace.static if len(pc.unique(trace.static_values[name]["row"])) > 1]
    names.sort(key=lambda name: len(trace.static_values[name]))
    too_large: dict[str, dict[str, Any]] = {}
    while names and (lines := _count_buckets(trace, names)) is None:
        too_large[names.pop()] = {"drop": True}
    if not names or lines is None:
        return too_large, {"users_affected": Metric(value=1.0)}
    users = lines["users"].to_numpy()
    tables = {name: _hierarchy(trace, name, lines[trace.static[name]], users, k) for name in names}
    buckets = Buckets([table.bucket_values for table in tables.values()], users, lines["k"].to_numpy())
    if (chosen := best_levels(buckets, [table.levels for table in tables.values()], k)) is None:
        return {}, {}

    fields, affected = dict(too_large), np.full(len(users), bool(too_large))
    for (name, table), level in zip(tables.items(), chosen, strict=True):
        if level is not table.levels[0]:
            fields[name] = _target_fields(table, level)
            affected |= (np.bincount(level.groups)[level.groups] > 1)[table.bucket_values]
    cost = {"users_affected": Metric(value=users[affected].sum() / users.sum())}
    if fields and not too_large:
        kept = sum(level.entropy for level in chosen) / sum(
            table.levels[0].entropy for table in tables.values()
        )
        cost["information_lost"] = Metric(value=1 - kept)
    return fields, cost


def _required_k(finding: Finding) -> int:
    """Return the smallest k that meets the finding's rules. At k, nobody's risk is above 1/k."""
    rules = [check.rule for check in finding.checks]
    sizes = [rule.min for rule in rules if rule.metric == "min_k" and rule.min]
    risks = [1 / rule.max for rule in rules if rule.metric == "mean_risk" and rule.max]
    return math.ceil(max([2, *sizes, *risks]))


def _count_buckets(trace: Trace, names: Sequence[str]) -> pa.Table | None:
    """Count the users of each combination of values; return None past `MAX_BUCKETS`.

    Values are taken as recorded, since what is k-anonymous in them stays so under any hash or page size.
    """
    columns = [trace.static[name] for name in names]
    people = trace.recorded.people.frame.drop_nulls("user")
    lines = people.select("user", nw.col(columns).cast(nw.String).fill_null("")).unique()
    shares = lines.join(lines.group_by("user").agg(buckets=nw.len()), on="user")
    # Whole millionths add up to the same in any order.
    shares = shares.with_columns(users=(1e6 / nw.col("buckets")).floor())
    buckets = shares.group_by(columns).agg(nw.col("users").sum(), k=nw.len().cast(nw.Int64))
    table = trace.engine.collect(buckets.with_columns(nw.col("users") / 1e6).head(MAX_BUCKETS + 1))
    return table.sort_by([(column, "ascending") for column in columns]) if len(table) <= MAX_BUCKETS else None


def _hierarchy(
    trace: Trace, name: str, cells: pa.ChunkedArray, bucket_users: Floats, k: int
) -> ValueHierarchy:
    spec, known = trace.target.tables[name], trace.static_values[name]
    texts = pc.unique(cells).to_pylist()
    numbers = {text: found[0] for text in texts if (found := re.search(r"(?:^-)?\d+(?:\.\d+)?", text))}
    ordered = len(numbers) >= len(texts) - 1 > 1  # one may be the empty cell, or 'unknown'
    values = sorted(texts, key=lambda text: (float(numbers.get(text, "inf")), text))
    place = {text: number for number, text in enumerate(values)}
    bucket_values = np.array([place[text] for text in cells.to_pylist()], np.int64)
    users = np.bincount(bucket_values, bucket_users).astype(float)
    unnamed = (users < k) | (np.argsort(np.argsort(-users, kind="stable")) >= MAX_NAMED)

    rows = dict(zip(known["value"].to_pylist(), known["row"].to_pylist(), strict=True))
    now = make_level(np.unique([rows[text] for text in values], return_inverse=True)[1], users)
    coarser = build_hierarchy(users, unnamed, ordered=ordered)
    if name in trace.recorded.several or place.keys() & spec.merge.keys():
        coarser = coarser[-1:]  # `merge` cannot regroup whole lists, nor undo a merge into one of the values
    return ValueHierarchy(
        spec, values, bucket_values, unnamed, [now, *(r for r in coarser if r.entropy < now.entropy - 1e-9)]
    )


def _target_fields(table: ValueHierarchy, level: Level) -> dict[str, Any]:
    """Return the target's lines for a level. Unnamed values are those that `keep` and `merge` leave over."""
    if not level.groups.any():
        return {"drop": True}
    groups: dict[int, list[str]] = {}
    rest = set(level.groups[table.unnamed].tolist())
    for value, group in zip(table.values, level.groups.tolist(), strict=True):
        if group not in rest:
            groups.setdefault(group, []).append(f"{int(value):x}" if table.spec.parse and value else value)
    merge: dict[str, list[str]] = {earlier: [] for earlier in table.spec.merge}
    for members in groups.values():
        if len(members) > 1:
            others = members[1] if len(members) == 2 else f"{len(members) - 1} more"
            merge[f"{members[0] or 'empty'} and {others or 'empty'}"] = members
    fields: dict[str, Any] = {"merge": merge} if merge else {}
    if rest or table.spec.keep is not None:
        fields["keep"] = [members[0] for members in groups.values() if len(members) == 1]
    return fields


def _parse_fields(fields: dict[str, Any]) -> dict[str, object]:
    spec = TableSpec.model_validate({"role": "static", **fields})
    return {name: getattr(spec, name) for name in fields}


def _needs_users(trace: Trace) -> str | None:
    return (
        None
        if trace.target.user
        else "Generalisation counts users, so the target must name its `user` column."
    )


GENERALISATION = Mitigation(
    "generalisation",
    ("identification",),
    _candidates,
    unmeasurable=_needs_users,
    side_effects=("reidentification", "hash_inversion"),
)
