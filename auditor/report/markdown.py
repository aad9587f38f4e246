"""A summary for a pull request or a CI job's page."""

import re
from collections.abc import Iterator

from auditor.core.report import Report, TargetReport
from auditor.report.sections import Section, worst_first
from auditor.report.standing import standings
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
            f"**{_text(wording.say('concerns', stands))}.** {_text(wording.say('rests_on', stands))}".strip(),
            "\n".join(["| Status | Test | Result | Against the policy |", "|---|---|---|---|", *rows]),
            *(f"**Warning:** {_text(warning)}" for warning in target.overview.warnings),
            *_plan(target, wording),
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
    for finding in section.findings[:MAX_SUBJECTS]:
        cells = (_text(wording.say(part, finding)) for part in ("finding_title", "result", "judgements"))
        yield f"| **{_text(wording.say('status', finding.status))}** | {' | '.join(cells)} |"
    if rest := section.findings[MAX_SUBJECTS:]:
        title = _text(wording.say("attack_title", section.attack))
        yield f"| | {title}, {len(rest):,} more | {_text(wording.say('tally', rest))} | |"


def _plan(target: TargetReport, wording: Wording) -> Iterator[str]:
    if not (plan := target.plan):
        return
    yield f"**What to do.** {_text(wording.say('plan_outcome', plan))}"
    if plan.steps:
        yield "\n".join(f"{n}. {_text(wording.say('step', step))}" for n, step in enumerate(plan.steps, 1))
    if plan.lines.strip():
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", plan.lines))])
        yield "Once the steps are deployed, merge this into the target file:"
        yield f"{fence}yaml\n{plan.lines.rstrip()}\n{fence}"


def _text(text: str) -> str:
    escaped = _ACTIVE.sub(r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("@", "@\N{WORD JOINER}")  # a backslash does not stop a mention


def _within_limit(text: str) -> str:
    if len(content := text.encode()) <= MAX_BYTES:
        return text
    ending = "\n\nThe summary ends here, at its size limit. The full report has the rest.\n"
    return content[: MAX_BYTES - len(ending)].rpartition(b"\n")[0].decode() + ending
