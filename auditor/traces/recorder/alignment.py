"""Align the lookups of a forward pass with its queries, so that each query has one bag of rows."""

from collections.abc import Mapping, Sequence

from auditor.core.errors import InputError, Problem
from auditor.traces.recorder.lookups import Array, EmbeddingTable, Lookup, refusal

BagMatches = dict[tuple[int, EmbeddingTable], set[int]]
"""For a lookup of flat ids, keyed by its place in the pass and its table: the places of the lookups that had
the same number of ids in every pass so far. It takes its bags from the first of them."""


def count_queries(labels: Mapping[str, Array], lookups: Sequence[Lookup]) -> int:
    """Return the size of a batch: that of its labels, or else the most bags of any lookup."""
    sizes = {len(values) for values in labels.values()} - {1}
    if len(sizes) > 1:
        raise InputError(Problem("`user`, `time` and `sensitive` have different lengths"))
    if sizes:
        return sizes.pop()
    return max(len(lookup.starts) for lookup in [each for each in lookups if not each.fixed] or lookups)


def align_lookups(
    lookups: Sequence[Lookup], queries: int, matches: BagMatches, *, one_user: bool
) -> tuple[list[Lookup], list[Lookup]]:
    """Return the lookups that have a bag for each query, and those that do not depend on the input.

    One user's batch may also read their own rows once, beside a row for each candidate. A lookup of flat ids,
    such as of a weight for each id, takes the bags of a lookup with the same number of ids, and is noted in
    `matches`. Any other lookup is refused.
    """
    aligned, fixed = [], []
    for place, lookup in enumerate(lookups):
        bags = len(lookup.starts)
        fits = bags == queries or (bags == 1 and one_user and queries > 0)
        if fits and not (matches and (place, lookup.table) in matches):
            aligned.append(lookup)
        elif lookup.fixed:
            fixed.append(lookup)
        elif places := _matching_places(place, lookups, queries, matches):
            matches[place, lookup.table] = places
            aligned.append(lookup._replace(starts=lookups[min(places)].starts))
        elif fits:
            aligned.append(lookup)
        else:
            cause = f"the batch has {queries} queries, but the first axis of its indices has {bags}"
            raise refusal(lookup.table.name, cause)
    return aligned, fixed


def _matching_places(place: int, lookups: Sequence[Lookup], queries: int, matches: BagMatches) -> set[int]:
    """Return the places of the lookups whose bags the flat lookup at `place` can take."""
    flat = lookups[place]
    if len(flat.starts) != len(flat.rows):
        return set()
    alike = {
        at
        for at, other in enumerate(lookups)
        if (len(other.starts), len(other.rows)) == (queries, len(flat.rows))
    }
    return alike & matches.get((place, flat.table), alike)
