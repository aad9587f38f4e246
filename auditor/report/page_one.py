"""What page one has room for: the worst harms, the passes, and the targets that need work."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from auditor.core.report import OPEN, Report
from auditor.report.sections import Section, worst_first
from auditor.report.standing import Standing

MAX_RISKS = 5
MIN_RISKS = 2
ROOM = 8
"""For the rows of targets and of risks together, which are about equally high."""
MAX_URGENT = 3


@dataclass(frozen=True, kw_only=True)
class PageOne:
    """The report for a reader who stops after one page."""

    is_crowded: bool
    risks: list[Section]
    more_risks: int
    passes: list[Section]
    """Shown only where nothing needs mending, as what the reader signs for."""
    more_passes: int
    urgent: list[Standing]
    """The targets that need work, worst first."""
    later: list[Standing]
    lapsed_waivers: int
    first_waiver_end: date | None


def page_one(report: Report, standings: Sequence[Standing]) -> PageOne:
    """Choose what goes on page one."""
    ranked = worst_first(section for stands in standings for section in stands.sections)
    risks = [section for section in ranked if section.open]
    chapters = dict.fromkeys(section.chapter for section in ranked if section.worst.status in OPEN)
    urgent = [standings[chapter - 1] for chapter in chapters]
    passes = [] if urgent else [section for section in ranked if section.worst.status == "pass"]
    room = max(ROOM - len(standings), MIN_RISKS)
    shown_risks = _fair_share(risks, min(room, MAX_RISKS))
    shown_passes = _fair_share(passes, max(room - len(shown_risks) - 1, 0))  # their heading takes a row
    return PageOne(
        is_crowded=len(standings) > 2,
        risks=shown_risks,
        more_risks=len(risks) - len(shown_risks),
        passes=shown_passes,
        more_passes=len(passes) - len(shown_passes),
        urgent=urgent[:MAX_URGENT],
        later=urgent[MAX_URGENT:],
        lapsed_waivers=sum(use.status in ("expired", "exceeded") for use in report.waivers),
        first_waiver_end=min(
            (u.waiver.expires for u in report.waivers if u.status == "applied"), default=None
        ),
    )


def _fair_share(ranked: Sequence[Section], most: int) -> list[Section]:
    """Return the worst section of each target, then the worst of the rest, up to `most` in all."""
    leading = {section.chapter: section.number for section in reversed(ranked)}.values()
    return worst_first(sorted(ranked, key=lambda section: section.number not in leading)[:most])
