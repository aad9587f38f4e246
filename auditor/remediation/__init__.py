"""Apply each mitigation, attack again, and report its effect, its cost and a plan."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

from auditor.core.documents import to_yaml
from auditor.core.kinds import Candidate, Loaded, Mitigation, Settings
from auditor.core.report import OPEN, Concern, Effect, Finding, MitigationResult, Plan, Step, Trial
from auditor.policy.verdict import concerns
from auditor.remediation.plan import Planner
from auditor.remediation.search import Chain, Link, Rerun, Search
from auditor.remediation.topics import Topic, lacks_rows, topic_of

MORE_ROWS = (
    "Give more training and holdout rows to decide {attack}. With so few, even a model that leaks nothing "
    "would pass only by luck, so no mitigation was tried for it."
)


def remediate(
    loaded: Loaded,
    findings: Sequence[Finding],
    mitigations: Sequence[Mitigation[Loaded]],
    rerun: Rerun[Loaded],
    settings: Settings,
    concern_of: Mapping[str, Concern],
    with_controls: Callable[[Loaded, list[Finding]], list[Finding]] = lambda _changed, findings: findings,
) -> tuple[tuple[MitigationResult, ...], Plan | None]:
    """Return the trials of each mitigation, and the plan. `mitigations` are listed in order of preference.

    `with_controls` holds back those passes of a changed target that still lack an attestation.
    """
    settings.progress("mitigations")
    # Retraining moves a figure and leaves its interval as wide. Hiding a table's reads narrows it too.
    retrained = {attack for each in mitigations if each.retrains for attack in each.attacks}
    unprovable = [topic_of(each) for each in findings if each.attack in retrained and lacks_rows(each)]
    search = Search(loaded, findings, rerun, settings, unprovable)
    topics = search.curable_topics(())
    if not topics and not unprovable:
        return (), None
    wanted = {each.name: [topic for topic in topics if topic.attack in each.attacks] for each in mitigations}

    def alone(mitigation: Mitigation[Loaded]) -> Iterator[tuple[Candidate[Loaded], set[Topic]]]:
        return search.attempts(mitigation, (), wanted[mitigation.name], deployable_only=False)

    closes = {each.name: {topic for _, closed in alone(each) for topic in closed} for each in mitigations}
    chain = Planner(search, mitigations, closes, concern_of).cheapest_chain()
    results = []
    for mitigation in mitigations:  # only now, as another seed may have overturned a narrow pass
        name = mitigation.name
        trials = tuple(_trial(search, Link(mitigation, each), wanted[name]) for each, _ in alone(mitigation))
        advice = mitigation.unmeasurable(loaded) if wanted[name] else None
        if trials or advice:
            results.append(
                MitigationResult(name=name, attacks=mitigation.attacks, trials=trials, advice=advice)
            )
    after = search.findings_after(chain)
    if chain:
        after = with_controls(search.target(chain), after)
    return tuple(results), _plan(search, chain, after, mitigations, concern_of)


def _trial(search: Search[Loaded], link: Link[Loaded], wanted: Sequence[Topic]) -> Trial:
    """Describe one setting by itself. An attack that already passes is rerun only for a side effect."""
    (mitigation, candidate), attacks = link, [topic.attack for topic in wanted]
    passes, deployable = not search.open_topics((link,), attacks), search.is_deployable((link,))
    # A retraining that is no use needs no costly look at what else it changes.
    side_effects = mitigation.side_effects if (passes and deployable) or not mitigation.retrains else ()
    allowed = search.settings.constraints.max_quality_loss
    too_costly = f"It loses {candidate.quality_loss:.3f} of quality, and the policy allows {allowed:g}."
    return Trial(
        label=candidate.label,
        effects=_effects(search.findings, search.findings_after((link,), [*attacks, *side_effects])),
        cost=candidate.cost,
        facts=candidate.facts,
        reference=not deployable,
        ruled_out=too_costly if candidate.quality_loss > allowed else None,
        passes=passes,
    )


def _plan(
    search: Search[Loaded],
    chain: Chain[Loaded],
    after: Sequence[Finding],
    mitigations: Sequence[Mitigation[Loaded]],
    concern_of: Mapping[str, Concern],
) -> Plan:
    left, still_open = search.curable_topics(chain), [each for each in after if each.status in OPEN]
    lines = reduce(merged, (link.candidate.lines for link in chain), dict[str, Any]())
    explanations = (
        *(
            MORE_ROWS.format(attack=each.attack.replace("_", " "))
            for each in still_open
            if topic_of(each) in search.unprovable
        ),
        *(_why_left_open(search, chain, mitigation, left) for mitigation in mitigations),
        *(each.missing or each.incomplete for each in still_open if topic_of(each) not in left),
    )
    return Plan(
        passes=not still_open,
        concerns=concerns(after, concern_of),
        steps=tuple(_step(link, [each.candidate for each in chain[:at]]) for at, link in enumerate(chain)),
        lines=to_yaml(lines) if lines else "",
        effects=_effects(search.findings, after),
        left_open=tuple(dict.fromkeys(filter(None, explanations))),
    )


def _why_left_open(
    search: Search[Loaded], chain: Chain[Loaded], mitigation: Mitigation[Loaded], left: Sequence[Topic]
) -> str | None:
    """Return what the mitigation says of the topics that it leaves open, and whether the plan worsens one."""
    unmended = [f for f in search.findings if topic_of(f) in left and f.attack in mitigation.attacks]
    text = mitigation.when_not_enough(search.loaded, unmended, search.settings) if unmended else None
    if not text or not any(link.mitigation.retrains for link in chain):
        return text
    today, after = search.states(()), search.states(chain)
    if worse := [f.attack for f in unmended if after[topic_of(f)] > today[topic_of(f)]]:
        attack = worse[0].replace("_", " ")
        text += f" The retrained model is more open to {attack} than today's."
    return text


def _step(link: Link[Loaded], earlier: Sequence[Candidate[Loaded]]) -> Step:
    chosen = link.candidate
    return Step(
        mitigation=link.mitigation.name,
        label=chosen.label,
        cost=chosen.cost,
        facts=chosen.facts,
        recipe=chosen.recipe,
        command=chosen.command and " ".join([chosen.command, *filter(None, (c.option for c in earlier))]),
    )


def _effects(before: Sequence[Finding], after: Sequence[Finding]) -> tuple[Effect, ...]:
    earlier = {topic_of(finding): finding for finding in before}
    return tuple(
        effect for new in after if (old := earlier.get(topic_of(new))) for effect in _compared(old, new)
    )


def _compared(old: Finding, new: Finding) -> Iterator[Effect]:
    """Yield an effect for each rule. A rerun that stopped at a breach says nothing of its other rules."""
    deciding = {name for name, strategy in old.strategies.items() if strategy.decides}
    cut_short = new.status == "fail" and bool(new.strategies) and set(new.strategies) < deciding
    earlier = {check.rule.metric: check for check in old.checks}
    for check in new.checks:
        previous, figure = earlier.get(check.rule.metric), check.measured
        if not (previous and previous.measured and figure) or (cut_short and check.status != "fail"):
            continue
        if cut_short and figure.low is not None and figure.high is not None:  # the rest might do worse
            figure = figure.model_copy(update={"low" if check.rule.max is None else "high": None})
        yield Effect(
            attack=new.attack,
            subject=new.subject,
            metric=check.rule.metric,
            before=previous.measured,
            after=figure,
            status_before=previous.status,
            status_after=check.status,
            basis=new.basis,
        )


def merged(base: Mapping[str, Any], lines: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with `lines` merged into it, nested mappings key by key."""
    nested = {k for k, value in lines.items() if isinstance(value, dict) and isinstance(base.get(k), dict)}
    return {**base, **lines, **{key: merged(base[key], lines[key]) for key in nested}}
