"""Precision, recall and the advantage over timing alone, with intervals that resample users.

Each user weighs the same. The attacker keeps a link if its gap and the commonness of its key are within
limits, and may link the other queries by timing. Each such setting is scored, and the best one counts.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from auditor.core.measurements import Curves, Metric, Metrics, Point
from auditor.stats.intervals import Floats, Ints, advantage, interval, ratio
from auditor.traces.attacks.reidentification.links import UNLINKED, Links, Scored
from auditor.traces.trace import DAY, SECOND

if TYPE_CHECKING:
    from auditor.traces.segments import Flags

MAX_GAPS = np.array([*(n * SECOND for n in (1, 10, 60, 600, 3600, 6 * 3600)), DAY, 11 * DAY, 2**62])
"""The thresholds of Hashemi et al., in microseconds. The last is no limit."""
GAP_SECONDS = (*(int(gap) // SECOND for gap in MAX_GAPS[:-1]), None)
MAX_SIGHTINGS = np.array([1, 4, 16, 64, 512, 4096, 2**31])
SETTINGS = (2, len(MAX_SIGHTINGS), len(MAX_GAPS))
"""The axes of a setting: without or with timing for unlinked queries, `MAX_SIGHTINGS`, and `MAX_GAPS`."""
CONTENDERS = 12
"""The settings that are resampled. Others are too far behind to win in a draw."""
BLOCKS = 251
"""Users are resampled in this many blocks, which gives the same spread for less work."""


class Tally(NamedTuple):
    """Weighted counts. The first axis runs over blocks of users or over draws; the second over settings."""

    links: Floats
    right: Floats
    repeats: Floats
    unique: Floats

    def resampled(self, weights: Floats) -> Tally:
        """Return the totals under each row of weights for the blocks."""
        return Tally(*(weights @ counts for counts in self))

    @property
    def f1(self) -> Floats:
        """The harmonic mean of precision and recall."""
        return np.nan_to_num(ratio(2 * self.right.clip(0), self.links + self.repeats)).clip(max=1)

    @property
    def total(self) -> Tally:
        """The sum over all blocks."""
        return Tally(*(counts.sum(0, keepdims=True) for counts in self))

    @property
    def best(self) -> int:
        """The setting with the highest F1. Of equals it has no timing, and the widest limits."""
        f1 = self.total.f1.round(12).reshape(2, -1)[:, ::-1]
        timed, from_end = divmod(int(f1.argmax()), f1.shape[1])
        return int((timed + 1) * f1.shape[1] - 1 - from_end)

    def at(self, settings: list[int] | Ints) -> Tally:
        """Return the counts of some settings only."""
        return self._replace(links=self.links[:, settings], right=self.right[:, settings])

    def contenders(self) -> Tally:
        """Return the counts of the best setting, and then of the next best that differ from it."""
        f1, best = self.total.f1[0].round(12), self.best
        others = np.unique(-f1, return_index=True)[1][1:CONTENDERS]
        return self.at([best, *others])


@dataclass(frozen=True)
class Bounds:
    """What the links come to among all users. The two are one where all users have competed."""

    worst: Tally
    best: Tally

    @cached_property
    def f1(self) -> tuple[float, float]:
        """The least and the most that the best setting's F1 can be."""
        return self.worst.total.f1.max(), self.best.total.f1.max()

    def advantages(self, timing: Bounds) -> tuple[float, float]:
        """Return the least and the most that the advantage over timing can be, but for sampling error."""
        low, high = np.nan_to_num(advantage(np.array(self.f1), np.array(timing.f1[::-1]))).tolist()
        return low, high


def tally(links: Links, scored: Scored, by_timing: tuple[Flags, Flags] | None) -> Tally:
    """Count the links under every setting. `by_timing` marks timing's links, and its right ones."""
    block, linked = scored.user % BLOCKS, np.flatnonzero(links.level != UNLINKED)
    gap = np.searchsorted(MAX_GAPS, (scored.time - links.time)[linked])
    cell = (block[linked] * SETTINGS[1] + np.searchsorted(MAX_SIGHTINGS, links.sightings[linked])) * SETTINGS[
        2
    ] + gap

    def kept(counted: Flags) -> Floats:
        cells = np.bincount(cell, (scored.weight * counted)[linked], BLOCKS * SETTINGS[1] * SETTINGS[2])
        return cells.reshape(BLOCKS, *SETTINGS[1:]).cumsum(1).cumsum(2).reshape(BLOCKS, -1)

    def overall(counted: Flags) -> Floats:
        return np.bincount(block, scored.weight * counted, BLOCKS).astype(float)[:, None]

    def settings(counted: Flags, otherwise: Flags | None) -> Floats:
        by_key = kept(counted)
        return np.hstack(
            [by_key, by_key if otherwise is None else by_key + overall(otherwise) - kept(otherwise)]
        )

    made, right = by_timing or (None, None)
    unique = overall(links.right & ~links.shared)
    return Tally(
        settings(np.ones_like(links.right), made),
        settings(links.right, right),
        overall(scored.repeat),
        unique,
    )


def kept_links(links: Links, scored: Scored, setting: int) -> Flags:
    """Mark the links that a setting keeps, without those that it leaves to timing."""
    _, sightings, gap = np.unravel_index(setting, SETTINGS)
    within: Flags = (links.sightings <= MAX_SIGHTINGS[sightings]) & (
        scored.time - links.time <= MAX_GAPS[gap]
    )
    return within & (links.level < UNLINKED)


def extrapolated(earlier: Tally, now: Tally, steps: float) -> Bounds:
    """Bound the tally among all users, who are `steps` times as many more as joined since `earlier`.

    A link with n rivals stays right among a share p of the users with probability (1 - p)^n. That falls ever
    more slowly, so carrying on the last change in a straight line overstates the loss. Only changes for
    the worse are carried on: a setting that drops common keys sheds wrong links, but not without end.
    """
    right = now.right - earlier.right
    wrong = now.links - earlier.links - right
    right, wrong = steps * right * (right.sum(0) < 0), steps * wrong * (wrong.sum(0) > 0)
    unique = now.unique + steps * (now.unique - earlier.unique)
    return Bounds(Tally(now.links + right + wrong, now.right + right, now.repeats, unique), now)


def metrics(attack: Bounds, timing: Bounds, weights: Floats, matchers: int) -> Metrics:
    """Return the figures at the best setting. `weights` has a row for each draw, and `BLOCKS` + 2 columns."""
    ends = [_metrics(attack.best, timing.worst, weights, matchers)]
    if attack.worst is not attack.best:
        ends.append(_metrics(attack.worst, timing.best, weights, matchers))
    return {name: _spanning([end[name] for end in ends]) for name in ends[0]}


def baseline(timing: Bounds, weights: Floats) -> Metric:
    """Return the best F1 of timing alone."""
    draws = weights[:, :BLOCKS]
    return _spanning(
        [
            interval(t.total.f1.max(), t.contenders().resampled(draws).f1.max(1))
            for t in (timing.worst, timing.best)
        ]
    )


def curves(attack: Tally, timing: Tally, weights: Floats) -> Curves:
    """Return each figure for every limit on the gap, with the rest of the best setting."""

    def along_gaps(counts: Tally) -> Tally:
        gaps = counts.best // len(MAX_GAPS) * len(MAX_GAPS) + np.arange(len(MAX_GAPS))
        ones_first = np.vstack([np.ones(BLOCKS), weights[:, :BLOCKS]])
        return counts.at(gaps).resampled(ones_first)

    figures = _figures(along_gaps(attack)) | {"baseline_f1": along_gaps(timing).f1}
    return {
        name: tuple(
            Point(x=x, y=interval(y[0], y[1:])) for x, y in zip(GAP_SECONDS, figures[name].T, strict=True)
        )
        for name in ("precision", "recall", "f1", "baseline_f1")
    }


def _metrics(attack: Tally, timing: Tally, weights: Floats, matchers: int) -> Metrics:
    """Widen the intervals for the pick among matchers, and among the settings that win in some draw."""
    attack, timing = attack.contenders(), timing.contenders()
    drawn = _with_prior(attack, (0.5, 0)).resampled(weights)
    values = _figures(attack.at([0]).total, timing.total)
    draws = _figures(drawn.at([0]), _with_prior(timing, (0, 0.5)).resampled(weights))
    choices = matchers * len(np.unique(drawn.f1.argmax(1)))
    return {name: interval(values[name].item(), draws[name].ravel(), choices=choices) for name in values}


def _with_prior(counts: Tally, right: tuple[float, float]) -> Tally:
    """Add two blocks: half a user whom only the key links, and half a user whom only timing links.

    Without them, a few users who all fared alike would give an interval of no width.
    """
    added = ((0.5, 0.5), right, (0.5, 0.5), right)
    return Tally(
        *(np.vstack([c, np.outer(two, np.ones(c.shape[1]))]) for c, two in zip(counts, added, strict=True))
    )


def _figures(counts: Tally, timing: Tally | None = None) -> dict[str, Floats]:
    figures = {
        "f1": counts.f1,
        "precision": ratio(counts.right, counts.links).clip(0, 1),
        "recall": ratio(counts.right, counts.repeats).clip(0, 1),
        "unique_key_share": ratio(counts.unique, counts.repeats).clip(0, 1),
    }
    return (
        figures
        if timing is None
        else {"advantage": advantage(counts.f1, timing.f1.max(1, keepdims=True)), **figures}
    )


def _spanning(ends: list[Metric]) -> Metric:
    """Return the middle of some metrics, with an interval that holds all of theirs."""
    known = np.array([[m.value, m.low, m.high] for m in ends if m.value is not None], float)
    return (
        Metric(value=known[:, 0].mean(), low=known[:, 1].min(), high=known[:, 2].max())
        if len(known)
        else Metric()
    )
