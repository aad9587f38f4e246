"""The attacker's links between sightings of one key, and which of them are right."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.stats.intervals import Ints

Flags = NDArray[np.bool_]

NEVER = 2**62
"""The time at which a user's last key is replaced, and the gap of a link that is never made."""


@dataclass(frozen=True)
class Sightings:
    """Who showed which key when. Lines may repeat and come in any order."""

    key: Ints
    time: Ints
    user: Ints
    until: Ints
    """When the user's key was replaced."""
    repeat: Flags
    """The user is known to have shown the key before, though the sample may not hold that sighting."""

    def select(self, lines: NDArray[Any]) -> "Sightings":
        return Sightings(*(column[lines] for column in vars(self).values()))


@dataclass(frozen=True)
class Links:
    """One line for each distinct sighting, ordered by key, user and time."""

    sightings: Sightings
    gap: Ints
    """The time since the sighting that the attacker links this one to, given no threshold."""
    right: Flags
    linkable: Flags
    unique: Flags
    """No other user holds the key at this time."""


def link(sightings: Sightings) -> Links:
    """Links a sighting to the latest earlier one of its key, unless two users show it at either time."""
    if not sightings.key.size:
        return Links(sightings, sightings.time, sightings.repeat, sightings.repeat, sightings.repeat)
    seen = _distinct(sightings)
    same_holder = ~starts(seen.key, seen.user)
    keys = np.cumsum(starts(seen.key))
    times, time_ranks = np.unique(seen.time, return_inverse=True)
    # A moment is a key and a time in one number that sorts by both.
    key_starts = keys * (len(times) + 1)
    moments, moment, users = np.unique(key_starts + time_ranks, return_inverse=True, return_counts=True)
    shown_by = np.empty(len(moments), np.int64)
    shown_by[moment] = np.arange(len(moment))
    earlier = shown_by[moment - 1]
    made = (moment > 0) & (keys[earlier] == keys) & (users[moment] == 1) & (users[moment - 1] == 1)

    # A user's overlapping spells with a key count once, so the holders at a moment are the open spells.
    opens = ~same_holder | (seen.time > np.roll(seen.until, 1))
    closes = np.roll(opens, -1)
    ends = key_starts[closes] + np.searchsorted(times, seen.until[closes], side="right")
    opened = np.cumsum(np.bincount(moment[opens], minlength=len(moments)))
    holders = opened - np.searchsorted(np.sort(ends), moments, side="right")
    return Links(
        sightings=seen,
        gap=np.where(made, seen.time - seen.time[earlier], NEVER),
        right=made & (seen.user[earlier] == seen.user),
        linkable=same_holder | seen.repeat,
        unique=holders[moment] == 1,
    )


def starts(*columns: NDArray[Any]) -> Flags:
    """Marks the first line of each run of equal lines."""
    first = np.zeros(len(columns[0]), bool)
    first[:1] = True
    for column in columns:
        first[1:] |= column[1:] != column[:-1]
    return first


def _distinct(sightings: Sightings) -> Sightings:
    ordered = sightings.select(np.lexsort((sightings.time, sightings.user, sightings.key)))
    first = np.flatnonzero(starts(ordered.key, ordered.user, ordered.time))
    return Sightings(
        key=ordered.key[first],
        time=ordered.time[first],
        user=ordered.user[first],
        until=np.maximum.reduceat(ordered.until, first),
        repeat=np.logical_or.reduceat(ordered.repeat, first),
    )
