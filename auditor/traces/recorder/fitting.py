"""Match the bags of a pass's lookups with its queries."""

from collections.abc import Mapping, Sequence

from auditor.core.errors import InputError, Problem
from auditor.traces.recorder.lookups import Array, EmbeddingTable, Lookup, refusal

Lenders = dict[tuple[int, EmbeddingTable], set[int]]
"""For a flat lookup, by its place in the pass: the places of those that have always had as many ids."""


def count_queries(labels: Mapping[str, Array], lookups: Sequence[Lookup]) -> int:
    """Return the size of a batch: that of its labels, or else the most bags of any lookup."""
    sizes = {len(values) for values in labels.values()} - {1}
    if len(sizes) > 1:
        raise InputError(Problem("`user`, `time` and `sensitive` have different lengths"))
    if sizes:
        return sizes.pop()
    return max(len(lookup.starts) for lookup in [each for each in lookups if not each.fixed] or lookups)


def fit_lookups(
    lookups: Sequence[Lookup], queries: int, lenders: Lenders, *, one_user: bool
) -> tuple[list[Lookup], list[Lookup]]:
    """Return the lookups that have a bag for each query, and those that do not depend on the input.

    One user's batch may also read their own rows once, beside a row for each candidate. A lookup of flat ids,
    such as of a weight for each id, borrows the bags of a lookup that has as many. Any other is refused.
    """
    fitting, fixed = [], []
    for place, lookup in enumerate(lookups):
        bags = len(lookup.starts)
        fits = bags == queries or (bags == 1 and one_user and queries > 0)
        if fits and not (lenders and (place, lookup.table) in lenders):
            fitting.append(lookup)
        elif lookup.fixed:
            fixed.append(lookup)
        elif places := _lenders_of(place, lookups, queries, lenders):
            lenders[place, lookup.table] = places
            fitting.append(lookup._replace(starts=lookups[min(places)].starts))
        elif fits:
            fitting.append(lookup)
        else:
            cause = f"the batch has {queries} queries, but the first axis of its indices has {bags}"
            raise refusal(lookup.table.name, cause)
    return fitting, fixed


def _lenders_of(place: int, lookups: Sequence[Lookup], queries: int, lenders: Lenders) -> set[int]:
    flat = lookups[place]
    if len(flat.starts) != len(flat.rows):
        return set()
    alike = {
        at
        for at, other in enumerate(lookups)
        if (len(other.starts), len(other.rows)) == (queries, len(flat.rows))
    }
    return alike & lenders.get((place, flat.table), alike)
