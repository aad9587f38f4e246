"""Precision, recall and the advantage over timing alone, with intervals that resample users."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from auditor.core.measurements import Curves, Metric, Metrics, Point
from auditor.stats.intervals import Floats, Ints, advantage, interval, ratio, total_draws
from auditor.traces.attacks.reidentification.chains import DAY_SECONDS
from auditor.traces.attacks.reidentification.linking import NEVER, Links
from auditor.traces.trace import SECOND

THRESHOLDS = (1, 10, 60, 600, 3600, 6 * 3600, DAY_SECONDS, 11 * DAY_SECONDS, None)
"""In seconds."""
LIMITS = np.array([seconds * SECOND if seconds else NEVER - 1 for seconds in THRESHOLDS])
BLOCKS = 251

# A tally's axes: block or draw, then ATTACK or TIMING, then what is counted, then the threshold.
ATTACK, TIMING = 0, 1
LINKS, RIGHT, LINKABLE, SIGHTINGS, UNIQUE = range(5)


@dataclass(frozen=True)
class Stratum:
    """A part of the sightings, sampled at one rate."""

    links: Links
    weight: float
    """How many sightings of the trace each one stands for."""
    clusters: Ints
    """Equal for sightings that entered the sample together."""


@dataclass(frozen=True)
class Score:
    totals: Floats
    draws: Floats
    linkable_users: int

    @property
    def best(self) -> int:
        """The threshold with the highest F1; of equals, the widest, which follows users longest."""
        return len(THRESHOLDS) - 1 - int(np.argmax(_f1(self.totals[ATTACK])[::-1]))

    @property
    def sightings(self) -> int:
        return round(float(self.totals[ATTACK, SIGHTINGS, 0]))

    @property
    def f1(self) -> float:
        return float(_f1(self.totals[ATTACK]).max())

    def metrics(self, strategies: int) -> Metrics:
        # Only thresholds that win in some draw were in the running.
        choices = strategies * len(np.unique(_f1(self.draws[:, ATTACK]).argmax(axis=-1)))
        return {
            name: interval(figure(self.totals)[self.best], figure(self.draws)[:, self.best], choices=choices)
            for name, figure in FIGURES.items()
        }

    def baseline(self) -> Metric:
        return interval(_f1(self.totals[TIMING]).max(), _f1(self.draws[:, TIMING]).max(axis=-1))

    def curves(self) -> Curves:
        figures = {name: FIGURES[name] for name in ("precision", "recall", "f1")}
        figures["baseline_f1"] = lambda tally: _f1(tally[..., TIMING, :, :])
        return {
            name: tuple(
                Point(x=seconds, y=interval(value, draws))
                for seconds, value, draws in zip(THRESHOLDS, of(self.totals), of(self.draws).T, strict=True)
            )
            for name, of in figures.items()
        }


def score(attack: Sequence[Stratum], timing: Stratum, *, sampled: bool, rng: np.random.Generator) -> Score:
    def tally(blocks: Callable[[Stratum], Ints]) -> Floats:
        sides = [np.sum([_tally(part, blocks(part)) for part in side], axis=0) for side in (attack, [timing])]
        return np.stack(sides, axis=1)

    def resample(by_block: Floats) -> Floats:
        return total_draws(by_block.reshape(len(by_block), -1), rng).reshape(-1, *by_block.shape[1:])

    users = len(
        np.unique(np.concatenate([part.links.sightings.user[part.links.linkable] for part in attack]))
    )
    by_user = tally(lambda part: part.links.sightings.user)
    totals = by_user.sum(axis=0)
    draws = resample(np.concatenate([by_user, _prior(totals / max(users, 1))]))
    if sampled:  # add the luck of which keys and times were drawn
        draws *= np.nan_to_num(ratio(resample(tally(lambda part: part.clusters)), totals), nan=1)
    return Score(totals, draws, users)


def _tally(stratum: Stratum, owners: Ints) -> Floats:
    links, block, width = stratum.links, owners % BLOCKS, len(LIMITS) + 1
    cell = block * width + np.searchsorted(LIMITS, links.gap)
    tally = np.empty((BLOCKS, 5, len(LIMITS)))
    for count, cells in ((LINKS, cell), (RIGHT, cell[links.right])):
        tally[:, count] = np.bincount(cells, minlength=BLOCKS * width).reshape(-1, width).cumsum(1)[:, :-1]
    for count, blocks in (
        (LINKABLE, block[links.linkable]),
        (SIGHTINGS, block),
        (UNIQUE, block[links.unique]),
    ):
        tally[:, count] = np.bincount(blocks, minlength=BLOCKS)[:, None]
    return tally * stratum.weight


def _prior(mean_user: Floats) -> Floats:
    """Half a user whom only the key links, and half a user whom only timing links.

    Without them, a few users who all fared alike would give an interval of no width.
    """
    halves = np.stack([mean_user, mean_user]) / 2
    halves[:, :, LINKS] = halves[:, :, LINKABLE]
    halves[:, :, RIGHT] = halves[:, :, LINKABLE] * np.eye(2)[:, :, None]
    halves[:, :, UNIQUE] = halves[:, :, SIGHTINGS] * np.eye(2)[:, :, None]
    return halves


def _f1(side: Floats) -> Floats:
    return np.nan_to_num(ratio(2 * side[..., RIGHT, :], side[..., LINKS, :] + side[..., LINKABLE, :])).clip(
        max=1
    )


def _share(part: int, whole: int) -> Callable[[Floats], Floats]:
    return lambda tally: ratio(tally[..., ATTACK, part, :], tally[..., ATTACK, whole, :]).clip(max=1)


def _advantage(tally: Floats) -> Floats:
    return advantage(_f1(tally[..., ATTACK, :, :]), _f1(tally[..., TIMING, :, :]).max(axis=-1, keepdims=True))


FIGURES: dict[str, Callable[[Floats], Floats]] = {
    "advantage": _advantage,
    "f1": lambda tally: _f1(tally[..., ATTACK, :, :]),
    "precision": _share(RIGHT, LINKS),
    "recall": _share(RIGHT, LINKABLE),
    "unique_key_share": _share(UNIQUE, SIGHTINGS),
}
