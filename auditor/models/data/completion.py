"""Fitting the published statistics to the features that the model takes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from auditor.core.documents import suggestion
from auditor.core.errors import InputError, Problem, Problems
from auditor.models.data.features import Feature, Statistics
from auditor.models.data.rows import seen_in
from auditor.models.data.statistics import shares_over
from auditor.models.sources.wiring import Wire, plain_name
from auditor.tables.sheets import Sheet, absent

ROUNDING = 0.02
"""Shares that were published with two decimals may miss 1 by this much."""
WRITTEN_ROUNDING = 1e-5
"""The same for the six digits that `auditor stats` writes. A larger gap may be a rare category."""


def complete(
    published: Statistics, wires: Sequence[Wire] | None, sheets: Sequence[Sheet], *, keep: Sequence[str]
) -> Statistics:
    """Return the statistics of the features that the model takes or `keep` names, with all their categories.

    Any client of the API would know the categories that were not published. Their names come from `inputs`,
    or else from the real rows, and they split the remaining share equally.
    """
    known = {feature.name: feature for feature in published.features}
    names = list(known)
    if wires is not None:
        taken = dict.fromkeys(each.input.feature for each in wires)
        names = [
            name
            for name in dict.fromkeys([*known, *taken])
            if name in taken or plain_name(name) in map(plain_name, keep)
        ]
    features, problems = {}, Problems()
    for name in names:
        with problems.gather():
            its_wires = [each for each in wires or () if each.input.feature == name]
            features[name] = _completed_feature(name, known, its_wires, sheets)
    problems.raise_any()
    by_class = {
        group: tuple(
            _completed_for_class(whole, {f.name: f for f in own}.get(name))
            for name, whole in features.items()
        )
        for group, own in published.by_class.items()
    }
    return Statistics(tuple(features.values()), by_class)


def without_categories(statistics: Statistics, dropped: Mapping[str, Collection[int]]) -> Statistics:
    """Return the statistics without the categories at these positions, with shares that add up to 1."""

    def narrowed(feature: Feature) -> Feature:
        kept = [at for at in range(len(feature.categories)) if at not in dropped.get(feature.name, ())]
        shares = _normalised([feature.shares[at] for at in kept])
        return replace(feature, categories=tuple(feature.categories[at] for at in kept), shares=shares)

    by_class = {group: tuple(map(narrowed, own)) for group, own in statistics.by_class.items()}
    return Statistics(tuple(map(narrowed, statistics.features)), by_class)


def _completed_feature(
    name: str, known: dict[str, Feature], wires: Sequence[Wire], sheets: Sequence[Sheet]
) -> Feature:
    feature = known.get(name, Feature(name))
    listed = list(dict.fromkeys(c for each in wires for c in each.input.one_hot or each.input.codes or ()))
    textual = any(each.tensor.dtype.kind == "O" for each in wires)
    if name not in known and not listed and not (textual and seen_in(sheets, name)):
        cause = f"the model takes '{name}', which has no line here; {suggestion(name, list(known))}"
        raise InputError(Problem(cause, key=("statistics",)))
    if not wires and feature == Feature(name):
        textual = any(sheet.has(name) and not sheet.is_numeric(name) for sheet in sheets)
    if not (feature.categories or listed or textual):
        whole = any(w.tensor.dtype.kind in "iub" and w.input.scale == 1 for w in wires)
        return replace(feature, integer=whole)
    if feature.categories and listed:
        _check_listed(feature, listed, coded=any(each.input.codes for each in wires))
    remainder = 1 - sum(feature.shares)
    others: list[str] = []
    for source in (listed, seen_in(sheets, name)) if remainder > WRITTEN_ROUNDING else ():
        others += absent(source, [*feature.categories, *others])
    if not feature.categories and not others:
        cause = f"the model takes '{name}' as text, so list its categories, or give holdout rows"
        raise InputError(Problem(cause, key=("statistics",)))
    shares = [*feature.shares, *(remainder / len(others) for _ in others)]
    return Feature(name, categories=(*feature.categories, *others), shares=_normalised(shares))


def _check_listed(feature: Feature, listed: list[str], *, coded: bool) -> None:
    unlisted, unpublished = absent(feature.categories, listed), absent(listed, feature.categories)
    if coded and unlisted:
        raise InputError(
            Problem(f"'{feature.name}' has no code for its category '{unlisted[0]}'", key=("inputs",))
        )
    lookalikes = {plain_name(category) for category in unlisted}
    unrelated = len(unpublished) == len(listed) > 1 and sum(feature.shares) > 1 - ROUNDING
    for category in unpublished:
        if unrelated or plain_name(category) in lookalikes:
            cause = f"'{feature.name}' has no category '{category}'; {suggestion(category, unlisted)}"
            raise InputError(Problem(cause, key=("inputs",)))


def _completed_for_class(whole: Feature, own: Feature | None) -> Feature:
    if own is None or bool(own.categories) != bool(whole.categories):
        return whole
    if not whole.categories:
        return replace(own, integer=whole.integer)
    shares = np.array(shares_over(own, whole.categories))
    if (remainder := 1 - shares.sum()) > ROUNDING:
        shares += remainder * np.array(whole.shares)
    return replace(whole, shares=_normalised(shares.tolist()))


def _normalised(shares: Sequence[float]) -> tuple[float, ...]:
    total = sum(shares)
    return tuple(share / total if total else 1 / len(shares) for share in shares)
