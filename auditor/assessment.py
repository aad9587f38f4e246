"""Attacks on one target, judged by the policy."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby
from pathlib import Path
from typing import Any

from auditor.core.files import shown_path
from auditor.core.kinds import Attack, Control, Settings
from auditor.core.measurements import Measurement
from auditor.core.report import Finding, Location
from auditor.policy.attestations import in_force, relying, unattested
from auditor.policy.policy import Policy, PolicySource
from auditor.policy.rules import absent_subjects, judge, match_subjects
from auditor.policy.waivers import waive
from auditor.targets import Target, attacks

LEFT_OUT = "This attack was left out of the run with --only."


def settings_for(policy: Policy, source: PolicySource, **options: Any) -> Settings:
    """Return the settings that a policy lays down, with other fields of `Settings` as options."""
    return Settings(
        queries=policy.attacker.queries,
        accounts=policy.attacker.accounts,
        constraints=policy.constraints,
        policy=str(source) if isinstance(source, str | Path) else "POLICY",
        **options,
    )


@dataclass(frozen=True)
class Assessment:
    """Runs the attacks on one target, and judges what they measure by the policy and its waivers."""

    target: Target
    policy: Policy
    settings: Settings
    today: date

    def findings(self, loaded: Any, only: Collection[str] | None) -> list[Finding]:
        """Run all attacks, or those in `only`, and place each finding in the target file."""
        findings, controls = [], list(self.target.kind.controls(loaded))
        for attack in self.target.kind.attacks:
            if only is not None and attack.name not in only:
                findings += self._left_out(attack.name)
                continue
            self.settings.progress(attack.name.replace("_", " "))
            found = self._run(loaded, attack, self.settings)
            for control in controls:
                found = self._with_reliance(found, attack.name, control)
            findings += found
        return [self._located(self._waived(finding)) for finding in findings]

    def rerun(self, loaded: Any, attack: str, settings: Settings) -> list[Finding]:
        """Run one attack on a changed target, doing only the work that its rules need."""
        in_brief_run = {metric.name for metric in attacks()[attack].metrics if metric.brief}
        brief = all(rule.metric in in_brief_run for rule in self.policy.rules if rule.attack == attack)

        def breached(measurement: Measurement) -> bool:
            return brief and self._waived(self._judged([measurement])[0]).status == "fail"

        rerun = replace(settings, brief=brief, breached=breached, compare=frozenset())
        return [self._waived(finding) for finding in self._run(loaded, attacks()[attack], rerun)]

    def with_controls(self, loaded: Any, changed: Any, findings: list[Finding]) -> list[Finding]:
        """Hold back the passes of a changed target that rest on a control which nobody vouches for.

        Only controls that the original has count: a plan's own steps are yet to be deployed and recorded.
        """
        controls, attestations = self.target.kind.controls, self.policy.attestations
        unvouched = {
            control.name
            for control in controls(loaded)
            if control.needs_attestation
            and not in_force(attestations, control.name, self.target.name, self.today)
        }
        kept = [control for control in controls(changed) if control.name in unvouched] if unvouched else []
        result: list[Finding] = []
        for attack, group in groupby(findings, lambda finding: finding.attack):
            found = list(group)
            for control in kept if found[0].missing != LEFT_OUT else ():
                found = self._with_reliance(found, attack, control)
            result += map(self._waived, found)
        return result

    def _run(self, loaded: Any, attack: Attack[Any], settings: Settings) -> list[Finding]:
        measured = attack.run(loaded, replace(settings, decided=self._decided))
        return self._judged([_with_worst_metrics(each, attack) for each in measured])

    def _decided(self, measurement: Measurement, metric: str) -> bool:
        checks = self._judged([measurement.model_copy(update={"incomplete": None})])[0].checks
        return all(check.status != "inconclusive" for check in checks if check.rule.metric == metric)

    def _judged(self, measurements: Sequence[Measurement]) -> list[Finding]:
        rules = match_subjects(self.policy.rules, measurements)
        return [judge(each, rules) for each in (*measurements, *absent_subjects(measurements, rules))]

    def _waived(self, finding: Finding) -> Finding:
        return waive(finding, self.target.name, self.policy.waivers, self.today)

    def _left_out(self, attack: str) -> list[Finding]:
        subjects = dict.fromkeys([None, *(r.subject for r in self.policy.rules if r.attack == attack)])
        return self._judged(
            [Measurement(attack=attack, subject=s, missing=LEFT_OUT, applies=False) for s in subjects]
        )

    def _with_reliance(self, findings: list[Finding], attack: str, control: Control[Any]) -> list[Finding]:
        """Attack the target without a declared control, and mark the findings that pass only thanks to it."""
        may_hide = control.needs_attestation and any(rule.attack == attack for rule in self.policy.rules)
        settled = {f.subject for f in findings if control.only_for_passes and not _may_pass(f)}
        may_hide &= any(finding.subject not in settled for finding in findings)
        if attack not in control.attacks or not (may_hide or any(f.status == "pass" for f in findings)):
            return findings
        self.settings.progress(f"{attack.replace('_', ' ')} without {control.name}")
        attested = in_force(self.policy.attestations, control.name, self.target.name, self.today)
        by_subject = {finding.subject: finding for finding in findings}
        for bare in self.rerun(control.without, attack, self.settings):
            if bare.status in ("pass", "not_tested") or bare.subject in settled:
                continue
            # A dropped table has no finding of its own.
            finding = by_subject.get(bare.subject) or self._hidden(bare, control)
            if any(check.status in ("pass", "not_tested") for check in finding.checks):
                by_subject[bare.subject] = relying(finding, bare, control, attested)
            elif not attested:
                by_subject[bare.subject] = unattested(finding, bare, control)
        return list(by_subject.values())

    def _hidden(self, bare: Finding, control: Control[Any]) -> Finding:
        missing = (
            control.cause or f"With `{control.name}` in the target file, there is nothing here to attack."
        )
        hidden = Measurement(attack=bare.attack, subject=bare.subject, missing=missing, applies=False)
        return self._judged([hidden])[0]

    def _located(self, finding: Finding) -> Finding:
        document = self.target.document
        if document.path is None:
            return finding
        line, column, end = document.place(self.target.kind.key_of(finding))
        location = Location(file=shown_path(document.path), line=line, column=column, end_column=end)
        return finding.model_copy(update={"location": location})


def _may_pass(finding: Finding) -> bool:
    return finding.status in ("pass", "not_tested")


def _with_worst_metrics(measurement: Measurement, attack: Attack[Any]) -> Measurement:
    """Give the measurement, for each metric, the worst figure that any deciding strategy reached."""
    deciding = [strategy.metrics for strategy in measurement.strategies.values() if strategy.decides]
    worst = {}
    for spec in attack.metrics:
        figures = [each[spec.name] for each in (measurement.metrics, *deciding) if spec.name in each]
        if known := [figure for figure in figures if figure.value is not None]:
            pick = max if spec.worse == "higher" else min
            worst[spec.name] = pick(known, key=lambda figure: figure.value or 0)
    return measurement.model_copy(update={"metrics": measurement.metrics | worst})
