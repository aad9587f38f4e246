"""Apply each mitigation, attack again, and report its effect, its cost and a plan."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from auditor.core.documents import to_yaml
from auditor.core.kinds import Candidate, Loaded, Mitigation, Settings
from auditor.core.report import OPEN, Effect, Finding, MitigationResult, Plan, Step, Trial
from auditor.remediation.plan import cheapest_chain
from auditor.remediation.search import Chain, Link, Rerun, Search, Topic, open_topics


def remediate(
    loaded: Loaded,
    findings: Sequence[Finding],
    mitigations: Sequence[Mitigation[Loaded]],
    rerun: Rerun[Loaded],
    settings: Settings,
) -> tuple[tuple[MitigationResult, ...], Plan | None]:
    """Return the trials of each mitigation, and the plan. `mitigations` must be listed cheapest first."""
    search = Search(loaded, findings, rerun, settings)
    # Where the figures themselves are in doubt, the input needs mending and no mitigation will help.
    topics = open_topics(finding for finding in findings if not finding.doubt)
    if not topics:
        return (), None
    results, closes = [], {}
    for mitigation in mitigations:
        wanted = [topic for topic in topics if topic.attack in mitigation.attacks]
        tried = list(search.attempts(mitigation, (), wanted))
        closes[mitigation.name] = {topic for c, closed in tried if not c.reference for topic in closed}
        advice = mitigation.unmeasurable(loaded) if wanted else None
        if tried or advice:
            trials = tuple(_trial(search, mitigation, candidate, wanted) for candidate, _ in tried)
            results.append(
                MitigationResult(
                    name=mitigation.name, attacks=mitigation.attacks, trials=trials, advice=advice
                )
            )
    return tuple(results), _plan(search, cheapest_chain(search, mitigations, closes))


def _trial(
    search: Search[Loaded],
    mitigation: Mitigation[Loaded],
    candidate: Candidate[Loaded],
    wanted: Sequence[Topic],
) -> Trial:
    """Describe one setting by itself. An attack that already passes is rerun only for a side effect."""
    chain, attacks = (Link(mitigation, candidate),), [topic.attack for topic in wanted]
    return Trial(
        label=candidate.label,
        effects=_effects(search.findings, search.findings_after(chain, [*attacks, *mitigation.side_effects])),
        cost=candidate.cost,
        facts=candidate.facts,
        reference=candidate.reference,
        passes=not open_topics(search.findings_after(chain, attacks)),
    )


def _plan(search: Search[Loaded], chain: Chain[Loaded]) -> Plan:
    after = search.findings_after(chain)
    lines = reduce(merged, (link.candidate.lines for link in chain), dict[str, Any]())
    return Plan(
        passes=not any(finding.status in OPEN for finding in after),
        steps=tuple(_step(*link) for link in chain),
        lines=to_yaml(lines) if lines else "",
        effects=_effects(search.findings, after),
    )


def _step(mitigation: Mitigation[Loaded], chosen: Candidate[Loaded]) -> Step:
    return Step(
        mitigation=mitigation.name,
        label=chosen.label,
        cost=chosen.cost,
        facts=chosen.facts,
        command=chosen.command,
    )


def _effects(before: Sequence[Finding], after: Sequence[Finding]) -> tuple[Effect, ...]:
    earlier = {(f.attack, f.subject, check.rule.metric): check for f in before for check in f.checks}
    return tuple(
        Effect(
            attack=finding.attack,
            subject=finding.subject,
            metric=check.rule.metric,
            before=old.measured,
            after=check.measured,
            status_before=old.status,
            status_after=check.status,
        )
        for finding in after
        for check in finding.checks
        if (old := earlier.get((finding.attack, finding.subject, check.rule.metric)))
        and old.measured
        and check.measured
    )


def merged(base: Mapping[str, Any], lines: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with `lines` merged into it, nested mappings key by key."""
    nested = {k for k, value in lines.items() if isinstance(value, dict) and isinstance(base.get(k), dict)}
    return {**base, **lines, **{key: merged(base[key], lines[key]) for key in nested}}
