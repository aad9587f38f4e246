"""Padding: every query reads the same number of rows, so that counts tell nothing under a protection."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from auditor.core.kinds import Candidate, Mitigation, Settings
from auditor.core.measurements import Metric, Metrics
from auditor.core.report import Finding
from auditor.traces.load import Changes, changed
from auditor.traces.mitigations.costs import shared_row_groups
from auditor.traces.mitigations.labels import label_of, listed
from auditor.traces.mitigations.reads import reads_per_query
from auditor.traces.trace import Trace


def protected_tables(trace: Trace) -> list[str]:
    """Return the tables that padding can help. In an open table, the padding itself would show."""
    return [name for name, t in trace.tables.items() if t.spec.hides_rows or (t.spec.physical and t.verified)]


def padded_lengths(trace: Trace, protected: Collection[str]) -> dict[str, int]:
    """Return `pad_to` for the tables whose counts vary: the longest list, so that no query loses an id."""
    reads, specs = reads_per_query(trace), trace.target.tables
    lengths: dict[str, int] = {}
    for group in shared_row_groups(trace):
        varying = [
            name
            for name in group
            if name in protected
            and reads[name].low < reads[name].high
            and not (specs[name].hides_rows and specs[name].pad_to)
        ]
        # Tables that share their rows are one layer, which has one length.
        lengths |= dict.fromkeys(varying, max((reads[name].high for name in varying), default=0))
    return lengths


def padding_changes(trace: Trace, lengths: Mapping[str, int]) -> Changes:
    """Return the changes under which the audit shows these counts.

    A physical trace holds the unpadded reads, so its table becomes a logical one of the same protection.
    """
    logical = {"recorded": "logical", "role": "dynamic", "size": None, "hash": None, "prior": None}
    return {
        name: {"pad_to": length, **(logical if trace.target.tables[name].physical else {})}
        for name, length in lengths.items()
    }


def padding_cost(trace: Trace, lengths: Mapping[str, int]) -> Metrics:
    """Return the factor by which the padded tables' reads grow."""
    reads = reads_per_query(trace)
    return {"reads_factor": Metric(value=sum(lengths.values()) / sum(reads[name].mean for name in lengths))}


def padding_label(lengths: Mapping[str, int]) -> str:
    """Return a label such as "pad clicks to 50 reads"."""
    longest = max(lengths.values())
    limit = "" if min(lengths.values()) == longest else "at most "
    return f"pad {listed(list(lengths))} to {limit}{longest:,} read{'s' * (longest > 1)}"


def _candidates(
    trace: Trace, _findings: Sequence[Finding], _settings: Settings
) -> Iterator[Candidate[Trace]]:
    if lengths := padded_lengths(trace, protected_tables(trace)):
        ours = {name: n for name, n in lengths.items() if trace.target.tables[name].protection != "oram"}
        yield Candidate(
            label=label_of([padding_label(lengths)]),
            apply=partial(changed, changes=padding_changes(trace, lengths)),
            lines={"tables": {name: {"pad_to": length} for name, length in lengths.items()}},
            recipe=f"# Add to the call of auditor.protect:\npad_to={ours!r}" if ours else None,
            cost=padding_cost(trace, lengths),
        )


PADDING = Mitigation("padding", ("identification", "sensitive_attribute", "reidentification"), _candidates)
