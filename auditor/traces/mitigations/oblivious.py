"""Oblivious access: a linear scan, Deep Hash Embedding or ORAM for each table, padded where needed."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from auditor.core.kinds import Candidate, Mitigation, Settings
from auditor.core.report import Finding
from auditor.traces.load import changed
from auditor.traces.mitigations.costs import (
    EXACT_METHODS,
    METHODS,
    cost_facts,
    fastest_method,
    protection_cost,
    shared_row_groups,
    stored_table,
)
from auditor.traces.mitigations.labels import label_of, listed
from auditor.traces.mitigations.latency import Method
from auditor.traces.mitigations.padding import (
    PADDING,
    padded_lengths,
    padding_changes,
    padding_label,
    protected_tables,
)
from auditor.traces.mitigations.reads import reads_per_query
from auditor.traces.trace import Trace

LABELS: dict[Method, str] = {"linear_scan": "linear scan", "dhe": "Deep Hash Embedding", "oram": "Path ORAM"}
STAYS_VISIBLE = (
    "Even with every table hidden and every list padded, an observer sees when each query runs and how many "
    "a person makes, and no remedy here hides that. Where it gives people away, keep the observer from "
    "seeing queries, send them on a fixed schedule with dummy ones between, or accept the risk in a waiver."
)


def _candidates(trace: Trace, findings: Sequence[Finding], settings: Settings) -> Iterator[Candidate[Trace]]:
    """Yield ever larger sets of tables, each first as it is and then padded."""
    counts_matter = any(finding.attack in PADDING.attacks for finding in findings)
    allowed = METHODS if settings.constraints.max_quality_loss else EXACT_METHODS
    offered: list[list[list[str]]] = [[]]
    for wanted in _table_sets(trace, findings):
        # Tables that share their rows are one layer, which is protected as a whole.
        groups = [
            [name for name in group if trace.target.tables[name].protection == "none"]
            for group in shared_row_groups(trace)
            if not wanted.isdisjoint(group)
        ]
        if (groups := list(filter(None, groups))) not in offered:
            offered.append(groups)
            yield _candidate(trace, groups, {}, allowed)
            protected = [*protected_tables(trace), *(name for group in groups for name in group)]
            if counts_matter and (lengths := padded_lengths(trace, protected)):
                yield _candidate(trace, groups, lengths, allowed)


def _table_sets(trace: Trace, findings: Sequence[Finding]) -> Iterator[set[str]]:
    """Yield the tables that findings name; then the static ones too; then all."""
    attacks, subjects = {finding.attack for finding in findings}, {finding.subject for finding in findings}
    named = {
        name for feature in trace.target.features() if not subjects.isdisjoint(feature) for name in feature
    }
    if "identification" not in attacks:  # which looks at the static tables, and names none
        yield named
    if not attacks.isdisjoint(PADDING.attacks):
        yield named | set(trace.static)
        yield set(trace.tables)


def _candidate(
    trace: Trace, groups: Sequence[Sequence[str]], lengths: Mapping[str, int], allowed: Sequence[Method]
) -> Candidate[Trace]:
    reads = {name: lengths.get(name, counts.mean) for name, counts in reads_per_query(trace).items()}
    tables = [stored_table(trace, {name: reads[name] for name in group}) for group in groups]
    choices = [(table, fastest_method(table, allowed)) for table in tables]
    methods = {name: method for table, method in choices for name in table.reads}

    lines: dict[str, dict[str, object]] = {name: {"protection": method} for name, method in methods.items()}
    changes = {name: dict(fields) for name, fields in lines.items()}
    for name, fields in padding_changes(trace, lengths).items():
        lines.setdefault(name, {})["pad_to"] = lengths[name]
        changes.setdefault(name, {}).update(fields)
    steps = [f"{label} for {listed(names)}" for m, label in LABELS.items() if (names := _using(methods, [m]))]
    return Candidate(
        label=label_of([*steps, padding_label(lengths)] if lengths else steps),
        apply=partial(changed, changes=changes),
        lines={"tables": lines},
        recipe=_protect_call(trace, methods, lengths),
        cost=protection_cost(choices),
        facts=cost_facts(tables),
    )


def _using(methods: Mapping[str, Method], wanted: Collection[Method]) -> list[str]:
    return [name for name, method in methods.items() if method in wanted]


def _protect_call(trace: Trace, methods: Mapping[str, Method], lengths: Mapping[str, int]) -> str | None:
    """Return the Python that deploys the scans and decoders. ORAM has to come from elsewhere."""
    if not (tables := _using(methods, ["linear_scan", "dhe"])):
        return None
    arguments = {
        "tables": tables if len(tables) < len(trace.tables) else None,
        "dhe": _using(methods, ["dhe"]),
        "pad_to": {
            n: length
            for n, length in lengths.items()
            if methods.get(n, trace.target.tables[n].protection) != "oram"
        },
    }
    given = "".join(f", {name}={value!r}" for name, value in arguments.items() if value)
    return f"model = auditor.protect(model{given})"


def _what_stays_visible(_trace: Trace, findings: Sequence[Finding], _settings: Settings) -> str | None:
    breached = any(
        finding.attack in PADDING.attacks and finding.status != "inconclusive" for finding in findings
    )
    return STAYS_VISIBLE if breached else None


OBLIVIOUS_ACCESS = Mitigation(
    "oblivious_access", (*PADDING.attacks, "hash_inversion"), _candidates, when_not_enough=_what_stays_visible
)
