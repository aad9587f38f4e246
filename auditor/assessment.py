"""Attacks on one target, judged by the policy."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from auditor.core.files import shown_path
from auditor.core.kinds import Settings
from auditor.core.measurements import Measurement
from auditor.core.report import Finding, Location
from auditor.policy.policy import Policy
from auditor.policy.rules import absent_subjects, judge, match_subjects
from auditor.policy.waivers import waive
from auditor.targets import Target, attacks

LEFT_OUT = "This attack was left out of the run with --only."


@dataclass(frozen=True)
class Assessment:
    """Runs the attacks on one target, and judges what they measure by the policy and its waivers."""

    target: Target
    policy: Policy
    settings: Settings
    today: date

    def run(self, loaded: Any, attack: str, settings: Settings) -> list[Finding]:
        """Run one attack, and return a finding for each of its subjects."""
        measure = next(known.run for known in self.target.kind.attacks if known.name == attack)
        measurements = list(measure(loaded, settings))
        return self._judged(measurements)

    def findings(self, loaded: Any, only: Collection[str] | None) -> list[Finding]:
        """Run all attacks, or those in `only`, and place each finding in the target file."""
        findings = []
        for attack in self.target.kind.attacks:
            if only is None or attack.name in only:
                self.settings.progress(attack.name.replace("_", " "))
                findings += self.run(loaded, attack.name, self.settings)
            else:
                findings += self._left_out(attack.name)
        return [self._located(finding) for finding in self._with_reliance(loaded, findings)]

    def rerun(self, loaded: Any, attack: str, settings: Settings) -> list[Finding]:
        """Run one attack on a changed target, doing only the work that its rules need."""
        in_brief_run = {metric.name for metric in attacks()[attack].metrics if metric.brief}
        brief = all(rule.metric in in_brief_run for rule in self.policy.rules if rule.attack == attack)

        def breached(measurement: Measurement) -> bool:
            return brief and self._judged([measurement])[0].status == "fail"

        return self.run(
            loaded, attack, replace(settings, brief=brief, breached=breached, compare=frozenset())
        )

    def _judged(self, measurements: Sequence[Measurement]) -> list[Finding]:
        rules = match_subjects(self.policy.rules, measurements)
        findings = (judge(each, rules) for each in (*measurements, *absent_subjects(measurements, rules)))
        return [waive(finding, self.target.name, self.policy.waivers, self.today) for finding in findings]

    def _left_out(self, attack: str) -> list[Finding]:
        subjects = dict.fromkeys(
            [None, *(rule.subject for rule in self.policy.rules if rule.attack == attack)]
        )
        return self._judged(
            [Measurement(attack=attack, subject=s, missing=LEFT_OUT, applies=False) for s in subjects]
        )

    def _with_reliance(self, loaded: Any, findings: Sequence[Finding]) -> list[Finding]:
        """Mark the findings that would not pass without a control that the target only declares."""
        marked = {(finding.attack, finding.subject): finding for finding in findings}
        passing = {finding.attack for finding in findings if finding.status == "pass"}
        for control in self.target.kind.controls(loaded):
            for attack in filter(passing.__contains__, control.attacks):
                self.settings.progress(f"{attack.replace('_', ' ')} without {control.name}")
                for bare in self.rerun(control.without, attack, self.settings):
                    finding = marked.get((attack, bare.subject))
                    if finding and finding.status == "pass" and bare.status not in ("pass", "not_tested"):
                        reliance = {
                            "relies_on": (*finding.relies_on, control.name),
                            "without_controls": bare.metrics,
                        }
                        marked[attack, bare.subject] = finding.model_copy(update=reliance)
        return list(marked.values())

    def _located(self, finding: Finding) -> Finding:
        document = self.target.document
        if document.path is None:
            return finding
        line, column, end = document.place(self.target.kind.key_of(finding))
        location = Location(file=shown_path(document.path), line=line, column=column, end_column=end)
        return finding.model_copy(update={"location": location})
