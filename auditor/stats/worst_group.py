"""The figure of the worst-off group, with an interval that allows for having picked it.

A breach needs one group past the limit, so each group's lower bound is widened for the number of groups
(Bonferroni). A pass needs every group within the limit, which makes it an intersection-union test: the
highest of the plain upper bounds is already a valid upper bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditor.core.measurements import Metric
from auditor.stats.intervals import Floats, interval

MIN_TO_PASS = 200
"""With fewer people, a group's interval holds the built-in limits even where nothing leaks."""
MIN_TO_NAME = 30
"""Naming a smaller group in a report would itself point at people."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure on the data, and draws from its sampling distribution. Higher is worse."""

    value: float
    draws: Floats

    def metric(self, *, choices: int = 1) -> Metric:
        """Return the figure with its 95% interval, as the worst of `choices` such figures."""
        widened = interval(self.value, self.draws, choices=choices)
        return widened.model_copy(update={"high": interval(self.value, self.draws).high})


@dataclass(frozen=True, eq=False)
class Group:
    """People who share a class, a value or a band of values."""

    name: str
    rows: NDArray[np.intp]
    people: int
    pooled: bool = False
    """It joins the groups that are too small to pass alone."""
    breach_only: bool = False
    """It is a finer cut of other groups, of which there are too many to ask a pass of each."""
    balance: float = 1
    """4p(1 - p), where a figure compares a share p of its people with the rest: how many they are worth."""

    @property
    def can_pass(self) -> bool:
        """Whether a pass has to be shown for it, which takes enough people. Any group can breach."""
        return self.people * self.balance >= MIN_TO_PASS and not self.breach_only


def groups_of(
    codes: NDArray[np.integer],
    names: Sequence[str],
    persons: NDArray[np.integer] | None = None,
    *,
    side: NDArray[np.bool_] | None = None,
    pooled_name: str = "the small groups together",
) -> list[Group]:
    """Return a group for each code that occurs, and one that pools those too small to pass alone.

    `codes` holds an index into `names` for each row, or -1. Without `persons`, each row is a person.
    Give `side` where a figure compares two sides within each group, as the smaller one sets its interval.
    """

    def group(name: str, rows: NDArray[np.intp], pooled: bool = False) -> Group:
        each_once = rows if persons is None else rows[np.unique(persons[rows], return_index=True)[1]]
        share = 0.5 if side is None else float(side[each_once].mean())
        return Group(name, rows, len(each_once), pooled, balance=4 * share * (1 - share))

    order = np.argsort(codes, kind="stable")
    parts = np.split(order, np.searchsorted(codes[order], np.arange(len(names))))[1:]
    groups = [group(name, rows) for name, rows in zip(names, parts, strict=True) if len(rows)]
    small = [each.rows for each in groups if not each.can_pass]
    if len(small) > 1:
        groups.append(group(pooled_name, np.sort(np.concatenate(small)), pooled=True))
    return groups


def shown_name(group: Group) -> str:
    """Return what a report may call the group."""
    return group.name if group.people >= MIN_TO_NAME else f"a group of fewer than {MIN_TO_NAME} people"


def worst_group(
    estimates: Sequence[tuple[Group, Estimate]], *, choices: int = 1, no_leak: float = np.inf
) -> tuple[Metric, Group]:
    """Return the worst group's figure, and that group. `choices` counts the strategies that were tried.

    A small group is the worst only if even its lower bound exceeds the figure of every large group. So it
    can breach a rule, while its wide interval alone does not stop a pass. But once that bound is above
    `no_leak`, it is known to leak, and is held to the limit as a large group is.
    At least one figure must be defined.
    """
    defined = [(group, estimate) for group, estimate in estimates if np.isfinite(estimate.value)]
    metrics = {group: estimate.metric(choices=choices * len(defined)) for group, estimate in defined}
    large = [group for group in metrics if group.can_pass] or list(metrics)
    large += [group for group in metrics if (metrics[group].low or 0) > no_leak and not group.breach_only]
    worst = max(metrics, key=lambda g: (metrics[g].value if g in large else metrics[g].low) or 0)
    low = max(metric.low or 0 for metric in metrics.values())
    high = max(metrics[group].high or 0 for group in (*large, worst))
    return Metric(value=metrics[worst].value, low=low, high=high), worst
