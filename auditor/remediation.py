"""Applies each mitigation, attacks again, and searches for the cheapest combination that passes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import tee
from typing import Any, Generic

from auditor.core.documents import to_yaml
from auditor.core.kinds import Candidate, Loaded, Mitigation, Settings
from auditor.core.report import Effect, Finding, MitigationResult, Plan, Step, Trial

Chain = tuple[tuple[Mitigation[Loaded], Candidate[Loaded]], ...]
"""Mitigations in the order in which they are applied."""


@dataclass(frozen=True)
class _Search(Generic[Loaded]):
    loaded: Loaded
    findings: Sequence[Finding]
    rerun: Callable[[Loaded, str], list[Finding]]
    settings: Settings
    results: dict[tuple[str, ...], list[Finding]] = field(default_factory=dict)
    offers: dict[tuple[object, ...], Iterator[Candidate[Loaded]]] = field(default_factory=dict)

    def target(self, chain: Chain[Loaded]) -> Loaded:
        return reduce(lambda loaded, step: step[1].apply(loaded), chain, self.loaded)

    def after(self, chain: Chain[Loaded], attacks: Iterable[str]) -> list[Finding]:
        """An attack reruns once for each sequence of the steps that bear on it."""
        findings = []
        for attack in dict.fromkeys(attacks):
            before = [finding for finding in self.findings if finding.attack == attack]
            steps = tuple(step for step in chain if attack in step[0].attacks + step[0].side_effects)
            if not steps or all(finding.missing or not finding.checks for finding in before):
                findings += before
                continue
            key = (attack, *(f"{c.label} {c.lines}" for _, c in steps))
            if key not in self.results:
                self.settings.progress(f"{attack} again, after: {steps[-1][1].label}")
                self.results[key] = self.rerun(self.target(steps), attack)
            findings += self.results[key]
        return findings

    def candidates(self, mitigation: Mitigation[Loaded], chain: Chain[Loaded]) -> Iterator[Candidate[Loaded]]:
        """Candidates can be costly to make, so the same open findings get the same ones."""
        still_open = _open(self.after(chain, mitigation.attacks))
        if not still_open or mitigation.unmeasurable(self.loaded):
            return iter(())
        key = (mitigation.name, *((finding.attack, finding.subject) for finding in still_open))
        if key not in self.offers:
            self.offers[key] = iter(mitigation.candidates(self.target(chain), still_open, self.settings))
        self.offers[key], offer = tee(self.offers[key])
        return offer


def remediate(
    loaded: Loaded,
    findings: Sequence[Finding],
    mitigations: Sequence[Mitigation[Loaded]],
    rerun: Callable[[Loaded, str], list[Finding]],
    settings: Settings,
) -> tuple[tuple[MitigationResult, ...], Plan | None]:
    """`mitigations` come cheapest first; `rerun` judges one attack on a changed target."""
    search = _Search(loaded, findings, rerun, settings)
    # Where the figures themselves are in doubt, the input needs mending and no mitigation will help.
    attacks = {finding.attack for finding in _open(findings) if not (finding.missing or finding.doubt)}
    if not attacks:
        return (), None
    fitting = [mitigation for mitigation in mitigations if attacks.intersection(mitigation.attacks)]
    results = [_measure(search, mitigation) for mitigation in fitting]
    return tuple(r for r in results if r.trials or r.advice), _plan(search, mitigations)


def _open(findings: Iterable[Finding]) -> list[Finding]:
    return [f for f in findings if f.status in ("fail", "inconclusive", "known") and not f.missing]


def _measure(search: _Search[Loaded], mitigation: Mitigation[Loaded]) -> MitigationResult:
    trials = []
    for candidate in search.candidates(mitigation, ()):
        chain = ((mitigation, candidate),)
        passes = not _open(search.after(chain, mitigation.attacks))
        effects = _effects(search.findings, search.after(chain, mitigation.attacks + mitigation.side_effects))
        trials.append(
            Trial(
                label=candidate.label,
                effects=effects,
                cost=candidate.cost,
                facts=candidate.facts,
                passes=passes,
            )
        )
        if passes and not mitigation.compare_all:
            break
    advice = mitigation.unmeasurable(search.loaded)
    return MitigationResult(
        name=mitigation.name, attacks=mitigation.attacks, trials=tuple(trials), advice=advice
    )


def _plan(search: _Search[Loaded], mitigations: Sequence[Mitigation[Loaded]]) -> Plan:
    chain: Chain[Loaded] = ()
    for mitigation in mitigations:
        chain = _extended(search, chain, mitigation)
    chain = _pruned(search, chain)
    after = search.after(chain, (finding.attack for finding in search.findings))
    lines = reduce(_merged, (candidate.lines for _, candidate in chain), dict[str, Any]())
    return Plan(
        passes=all(finding.status in ("pass", "waived", "not_tested") for finding in after),
        steps=tuple(
            Step(mitigation=m.name, label=c.label, cost=c.cost, facts=c.facts, command=c.command)
            for m, c in chain
        ),
        lines=to_yaml(lines) if lines else "",
        effects=_effects(search.findings, after),
    )


def _extended(search: _Search[Loaded], chain: Chain[Loaded], mitigation: Mitigation[Loaded]) -> Chain[Loaded]:
    """Adds the cheapest setting that closes the most findings, if any closes one."""
    best, fewest = chain, len(_open(search.after(chain, mitigation.attacks)))
    for candidate in search.candidates(mitigation, chain):
        longer = (*chain, (mitigation, candidate))
        if (
            not candidate.reference
            and (left := len(_open(search.after(longer, mitigation.attacks)))) < fewest
        ):
            best, fewest = longer, left
        if not fewest:
            break
    return best


def _pruned(search: _Search[Loaded], chain: Chain[Loaded]) -> Chain[Loaded]:
    """Drops each step that later ones have made needless."""
    for step in chain[:-1]:
        shorter = tuple(other for other in chain if other is not step)
        attacks = step[0].attacks + step[0].side_effects
        if all(
            len(_open(search.after(shorter, [attack]))) <= len(_open(search.after(chain, [attack])))
            for attack in attacks
        ):
            chain = shorter
    return chain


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


def _merged(base: Mapping[str, Any], lines: Mapping[str, Any]) -> dict[str, Any]:
    nested = {k for k, value in lines.items() if isinstance(value, dict) and isinstance(base.get(k), dict)}
    return {**base, **lines, **{key: _merged(base[key], lines[key]) for key in nested}}
