"""From targets and a policy to a report: the one place that knows the order of steps."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal

from auditor.assessment import LEFT_OUT, Assessment, settings_for
from auditor.core.cache import Cache
from auditor.core.documents import suggestion
from auditor.core.errors import InputError, Problem, Problems
from auditor.core.kinds import Settings
from auditor.core.processes import Progress, Task, run_tasks
from auditor.core.records import Record
from auditor.core.report import Cover, Overview, TargetReport
from auditor.policy.attestations import attestation_uses
from auditor.policy.baseline import compare, require_same_attacker
from auditor.policy.policy import PolicySource, load_policy
from auditor.policy.verdict import concerns, coverage, outcome, verdict, worst_concerns
from auditor.policy.waivers import waiver_uses
from auditor.provenance import provenance
from auditor.remediation import remediate
from auditor.report.stored import Report, read_report
from auditor.targets import Target, TargetSource, attacks, concern_of, kinds, known_names, read_target

Targets = TargetSource | Iterable[TargetSource]


def audit(
    targets: Targets,
    policy: PolicySource = "default",
    *,
    seed: int = 0,
    only: Collection[str] | None = None,
    compare_with: Collection[str] = (),
    mitigations: bool = True,
    baseline: str | Path | Report | None = None,
    allow_endpoints: Collection[str] = (),
    engine: Literal["duckdb", "spark"] = "duckdb",
    memory_limit: int | None = None,
    jobs: int | None = None,
    cover: Cover | None = None,
    progress: Progress = lambda _step: None,
) -> Report:
    """Attack the targets and hold the results against the policy. Bad input raises `InputError`.

    A target is a path, a dict with a target file's keys, a `ModelTarget` or a `TraceTarget`. `only` names
    the attacks to run, `compare_with` the strategies that run on request, and `memory_limit` is in bytes.
    `allow_endpoints` lists the hosts, as HOST or HOST:PORT, to which a target may send queries.
    `jobs` is the most targets to audit at once; by default, as many as the cores and the memory allow.
    """
    created = datetime.now(UTC).replace(microsecond=0)
    problems = Problems()
    parsed = _read_all(targets, problems)
    _check_options(problems, seed, jobs, only, compare_with)
    with problems.gather():
        rules, policy_files = load_policy(policy, known_names(parsed))
    problems.raise_any()
    earlier = read_report(baseline) if isinstance(baseline, str | Path) else baseline
    baseline_file = Path(baseline) if isinstance(baseline, str | Path) else None
    if earlier:
        require_same_attacker(earlier, rules.attacker, baseline_file)

    settings = settings_for(
        rules,
        policy,
        seed=seed,
        compare=frozenset(compare_with),
        scope="mitigations" if mitigations else "attacks",
        allow_endpoints=_hosts(allow_endpoints),
        engine=engine,
        memory_limit=memory_limit,
    )
    tasks = [
        Task(
            name=target.name,
            run=partial(
                _audit_target, Assessment(target, rules, settings, created.date()), only, mitigations, earlier
            ),
            size=target.kind.portable_size(target.spec),
        )
        for target in parsed
    ]
    results = run_tasks(tasks, jobs, progress, warm_up=kinds)
    reports, files = [report for report, _ in results], [file for _, read in results for file in read]
    chosen = [r.findings for r in reports if any(finding.missing != LEFT_OUT for finding in r.findings)]
    overall, exit_code = outcome(chosen or [()], rules)
    inputs = filter(None, (*files, *policy_files, baseline_file))
    return Report(
        verdict=overall,
        concerns=worst_concerns([report.concerns for report in reports]),
        exit_code=exit_code,
        policy=str(rules.name),
        attacker=rules.attacker,
        coverage=coverage([finding for report in reports for finding in report.findings]),
        targets=tuple(reports),
        waivers=tuple(waiver_uses(rules.waivers, reports, created.date())),
        attestations=tuple(attestation_uses(rules.attestations, reports, created.date())),
        cover=cover or Cover(),
        provenance=provenance(inputs, rules, settings, created, earlier),
    )


def check(
    targets: Targets, policy: PolicySource = "default", *, allow_endpoints: Collection[str] = ()
) -> dict[str, tuple[str, ...]]:
    """Load the targets without attacking, and return each one's warnings. `InputError` has every problem."""
    found = overviews(targets, policy, allow_endpoints=allow_endpoints)
    return {name: overview.warnings for name, overview in found.items()}


def overviews(
    targets: Targets, policy: PolicySource = "default", *, allow_endpoints: Collection[str] = ()
) -> dict[str, Overview]:
    """Load the targets and the policy without attacking, and return what each target holds."""
    problems, found = Problems(), {}
    settings = Settings(scope="check", allow_endpoints=_hosts(allow_endpoints))
    parsed = _read_all(targets, problems)
    for target in parsed:
        with (
            problems.gather(),
            target.document.locating(),
            target.kind.load(target.spec, settings) as loaded,
        ):
            found[target.name] = target.kind.overview(loaded)
    with problems.gather():
        load_policy(policy, known_names(parsed))
    problems.raise_any()
    return found


def _audit_target(
    assessment: Assessment,
    only: Collection[str] | None,
    mitigations: bool,
    baseline: Report | None,
    progress: Progress,
) -> tuple[TargetReport, list[Path]]:
    """Return one target's report, and the files that it was made from."""
    target, settings = assessment.target, replace(assessment.settings, progress=progress, cache=Cache())
    assessment = replace(assessment, settings=settings)
    settings.progress("loading")
    with target.document.locating(), target.kind.load(target.spec, settings) as loaded:
        overview = target.kind.overview(loaded)
        findings = assessment.findings(loaded, only)
        if baseline:
            metrics = known_names().metrics
            findings = [compare(f, target.name, baseline, metrics[f.attack]) for f in findings]
        results, plan = (
            remediate(
                loaded,
                findings,
                target.kind.mitigations,
                assessment.rerun,
                settings,
                concern_of(),
                partial(assessment.with_controls, loaded),
            )
            if mitigations
            else ((), None)
        )
        report = TargetReport(
            name=target.name,
            kind=target.spec.kind,
            verdict=verdict(findings),
            concerns=concerns(findings, concern_of()),
            context=target.spec.context,
            overview=overview.model_copy(update={"facts": overview.facts | target.kind.finish(loaded)}),
            findings=tuple(findings),
            mitigations=results,
            plan=plan,
        )
        return report, [*filter(None, [target.document.path]), *target.kind.files(loaded)]


def _read_all(sources: Targets, problems: Problems) -> list[Target]:
    listed = [sources] if isinstance(sources, str | Path | Mapping | Record) else list(sources)
    if not listed:
        raise InputError(Problem("there is no target to audit"))
    targets: list[Target] = []
    for source in listed:
        with problems.gather():
            targets.append(read_target(source, targets))
    return targets


def _check_options(
    problems: Problems, seed: int, jobs: int | None, only: Collection[str] | None, compared: Collection[str]
) -> None:
    if not 0 <= seed < 2**63 - 1:
        problems.add(Problem("the seed must be a whole number from 0 up, of at most 18 digits"))
    if jobs is not None and jobs < 1:
        problems.add(Problem("the number of jobs must be 1 or more"))
    comparisons = [name for kind in kinds().values() for name in kind.comparisons]
    for what, names, known in (
        ("attack", only or (), list(attacks())),
        ("comparison", compared, comparisons),
    ):
        for name in names:
            if name not in known:
                problems.add(Problem(f"unknown {what} '{name}'; {suggestion(name, known)}"))


def _hosts(allowed: Collection[str]) -> frozenset[str]:
    return frozenset([allowed] if isinstance(allowed, str) else allowed)
