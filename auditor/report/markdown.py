"""A summary for a pull request or a CI job's page."""

import re
from collections.abc import Iterator
from textwrap import indent

from auditor.core.report import Report
from auditor.report.sections import Section, worst_first
from auditor.report.standing import Standing, standings
from auditor.report.text import upper_first
from auditor.report.wording import Wording, printable

MAX_BYTES = 1_000_000  # GitHub drops a step summary of more than 1 MiB
MAX_SUBJECTS = 5

# Markup, and what GitHub and GitLab would turn into links, mentions, emoji or formulas.
_ACTIVE = re.compile(r"[\\`*_\[\]<>|&~#$!{}]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]")


def to_markdown(report: Report, wording: Wording) -> str:
    """Return the report's findings, plans and waivers as Markdown."""
    blocks = [f"# {_text(wording.say('title', report))}", _text(wording.say("verdict", report))]
    for stands in standings(report):
        target = stands.target
        rows = [row for section in worst_first(stands.sections) for row in _rows(section, wording)]
        blocks += [
            f"## {_text(target.name)}",
            _standing(stands, wording),
            "\n".join(["| Status | Test | Result | Against the policy |", "|---|---|---|---|", *rows]),
            *(f"**Warning:** {_text(warning)}" for warning in target.overview.warnings),
            *_what_to_do(stands, wording),
        ]
    if report.waivers:
        blocks += [
            "## Waivers",
            "\n".join(f"- {_text(wording.say('waiver_use', w))}" for w in report.waivers),
        ]
    if report.attestations:
        uses = (f"- {_text(wording.say('attestation_use', use))}" for use in report.attestations)
        blocks += ["## Attestations", "\n".join(uses)]
    blocks.append(_text(wording.say("caveat")))
    return _within_limit(printable("\n\n".join(blocks)) + "\n")


def _rows(section: Section, wording: Wording) -> Iterator[str]:
    shown = MAX_SUBJECTS + (len(section.findings) == MAX_SUBJECTS + 1)  # folding one row would save none
    for finding in section.findings[:shown]:
        cells = (_text(wording.say(part, finding)) for part in ("finding_title", "result", "judgements"))
        yield f"| **{_text(wording.say('status', finding.status))}** | {' | '.join(cells)} |"
    if rest := section.findings[shown:]:
        title = _text(wording.say("attack_title", section.attack))
        yield f"| | {title}, {len(rest):,} more | {_text(wording.say('tally', rest))} | |"


def _standing(stands: Standing, wording: Wording) -> str:
    basis = " ".join(wording.say(part, stands) for part in ("scope_of", "rests_on", "age"))
    return f"**{_text(upper_first(wording.say('concerns', stands)))}.** {_text(basis)}"


def _what_to_do(stands: Standing, wording: Wording) -> Iterator[str]:
    if not (plan := stands.target.plan):
        if stands.tasks:
            yield "**What to do.**"
            yield "\n".join(f"- {_text(wording.say('task', task))}" for task in stands.tasks)
        return
    yield f"**What to do.** {_text(wording.say('plan_verdict', plan))}"
    for number, step in enumerate(plan.steps, 1):
        yield f"{number}. {_text(wording.say('step', step))}"
        for language, code in (("python", step.recipe), ("sh", step.command)):
            if code:
                yield indent(_fenced(code, language), " " * len(f"{number}. "))
    if not plan.passes:
        yield _text(wording.say("left_open", plan))
    if plan.lines.strip():
        yield "Once the steps are deployed, merge this into the target file:"
        yield _fenced(plan.lines, "yaml")


def _fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"


def _text(text: str) -> str:
    escaped = _ACTIVE.sub(r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("@", "@\N{WORD JOINER}")  # a backslash does not stop a mention


def _within_limit(text: str) -> str:
    if len(content := text.encode()) <= MAX_BYTES:
        return text
    ending = "\n\nThe summary ends here, at its size limit. The full report has the rest.\n"
    return content[: MAX_BYTES - len(ending)].rpartition(b"\n")[0].decode() + ending
