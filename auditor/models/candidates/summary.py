"""What a report says of the candidates and their groups."""

from dataclasses import replace

import numpy as np

from auditor.core.measurements import Facts
from auditor.models.candidates.record import Candidates
from auditor.stats.intervals import MIN_SCORED
from auditor.stats.worst_group import MIN_TO_NAME, MIN_TO_PASS, Group, shown_name

BY_CHANCE = 1e-4
"""A group's holdout is too small to be luck if a random split would leave so few less often than this."""


def size_facts(people: Candidates) -> Facts:
    """Return the rows and the people of each file that are scored."""
    member = people.member[people.first_rows]
    return {
        "members": int(people.member.sum()),
        "non_members": int((~people.member).sum()),
        "member_people": int(member.sum()),
        "non_member_people": int((~member).sum()),
    }


def members_in(people: Candidates, group: Group) -> int:
    """Return how many people of the training file belong to the group."""
    rows = group.rows[np.unique(people.persons[group.rows], return_index=True)[1]]
    return round(float(people.weights[rows] @ people.member[rows]))


def group_name(people: Candidates, group: Group) -> str:
    """Return the group's name, unless the training file has too few of its people for that."""
    return shown_name(replace(group, people=members_in(people, group)))


def group_facts(people: Candidates, group: Group) -> Facts:
    """Describe the worst group. Where that is everyone, there is none to describe."""
    if len(group.rows) == len(people):
        return {}
    members = members_in(people, group)
    return {
        "worst_group": group_name(people, group),
        "worst_group_members": members if members >= MIN_TO_NAME else None,
    }


def notes_on(people: Candidates) -> tuple[str, ...]:
    """Return sentences on what was left out, sampled or pooled."""
    notes = []
    if people.shared_rows:
        notes.append(
            f"{people.shared_rows:,} holdout rows belong to people in the training file, and were left out."
        )
    if (people.weights > 1).any():
        notes.append("People were sampled by group, and the figures are weighted back to the whole files.")
    if people.background:
        notes.append("Raising `model.max_rows` would let more people be scored, which narrows the intervals.")
    if not all(group.can_pass or group.breach_only for group in people.groups[1:]):
        notes.append(
            f"Groups with fewer than about {MIN_TO_PASS // 2} people in either file can breach a rule, but "
            "are too small to pass alone. Where a column has several, they are also judged together."
        )
    return tuple(notes)


def unmatched_group(people: Candidates) -> str | None:
    """Say so if the holdout all but lacks a group of the training file, whose leak would then go unseen."""
    from scipy.stats import binom

    holdout_share = 1 - people.member[people.first_rows].mean()
    for group in people.groups:
        others = len(np.unique(people.persons[group.rows[~people.member[group.rows]]]))
        unlikely = binom.cdf(others, group.people, holdout_share) < BY_CHANCE
        if (
            others < MIN_SCORED
            and not group.breach_only
            and (unlikely or (group.people >= MIN_TO_PASS and not others))
        ):
            name = group_name(people, group)
            return f"The holdout has too few people of one group ({name}) to compare with. Add some."
    return None
