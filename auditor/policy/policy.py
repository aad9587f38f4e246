"""Policy files, and what they inherit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, Literal

from auditor.core.documents import Document, read_document, suggestion
from auditor.core.errors import InputError, Problem
from auditor.core.kinds import MetricSpec
from auditor.core.names import find_name
from auditor.core.policy_terms import Attacker, Attestation, Constraints, Rule, Waiver
from auditor.core.records import Record

BUILT_IN = ("default", "strict")


class Policy(Record):
    """How much leakage is acceptable, against which attacker, and which risks someone has accepted."""

    name: str | None = None
    extends: str | None = None
    """`default`, `strict`, or another policy file."""
    attacker: Attacker = Attacker()
    on_inconclusive: Literal["block", "warn"] = "block"
    rules: tuple[Rule, ...] = ()
    """Each replaces an inherited rule for the same attack, metric and subject."""
    waivers: tuple[Waiver, ...] = ()
    attestations: tuple[Attestation, ...] = ()
    constraints: Constraints = Constraints()


PolicySource = str | Path | Policy | Mapping[str, Any]


@dataclass(frozen=True)
class KnownNames:
    """The names that a policy may use, each under its attack."""

    metrics: Mapping[str, Mapping[str, MetricSpec]]
    subjects: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Those of the targets at hand. An attack that bears on none of the targets has no entry."""


def load_policy(source: PolicySource, known: KnownNames) -> tuple[Policy, tuple[Path, ...]]:
    """Return the policy with all that it inherits, and the user's files that it came from."""
    return _resolve(_document(source, Path()), known, ())


def _document(source: PolicySource, folder: Path) -> Document:
    if isinstance(source, Policy):
        return Document(source.model_dump(exclude_unset=True))
    if isinstance(source, Mapping):
        return Document(source)
    if source in BUILT_IN:
        with resources.as_file(resources.files("auditor.policies") / f"{source}.yaml") as path:
            return Document(read_document(path).content)
    if not (folder / source).exists():
        raise InputError(Problem(f"policy '{source}' is not a file, nor one of {', '.join(BUILT_IN)}"))
    return read_document(folder / source)


def _resolve(
    document: Document, known: KnownNames, files: tuple[Path, ...]
) -> tuple[Policy, tuple[Path, ...]]:
    """Validate one policy and lay it over the one that it extends. `files` are those that extend it."""
    policy, path = document.parse(Policy), document.path
    with document.locating():
        if problems := [*_rule_problems(policy, known), *_waiver_problems(policy, known)]:
            raise InputError(*problems)
        if path and any(map(path.samefile, files)):
            raise InputError(Problem("policies extend each other in a circle", key=("extends",)))
    policy = policy.model_copy(update={"name": policy.name or (path.stem if path else "custom")})
    files += (path,) if path else ()
    if policy.extends is None:
        return policy, files
    with document.locating(("extends",)):
        inherited = _document(policy.extends, path.parent if path else Path())
    parent, files = _resolve(inherited, known, files)
    merged = {
        "attacker": parent.attacker.model_copy(update=policy.attacker.model_dump(exclude_unset=True)),
        "rules": tuple({_scope(rule, known): rule for rule in parent.rules + policy.rules}.values()),
        "waivers": parent.waivers + policy.waivers,
        "attestations": parent.attestations + policy.attestations,
        "constraints": parent.constraints.model_copy(
            update=policy.constraints.model_dump(exclude_unset=True)
        ),
    }
    return parent.model_copy(update={f: getattr(policy, f) for f in policy.model_fields_set} | merged), files


def _scope(rule: Rule, known: KnownNames) -> tuple[str, str, str | None]:
    return (
        rule.attack,
        rule.metric,
        rule.subject and find_name(rule.subject, known.subjects.get(rule.attack, ())),
    )


def _rule_problems(policy: Policy, known: KnownNames) -> Iterator[Problem]:
    scopes = set()
    for index, rule in enumerate(policy.rules):
        key = ("rules", index)
        yield from _name_problems(rule, known, key)
        yield from _subject_problems(rule, known, key)
        if _scope(rule, known) in scopes:
            yield Problem("a second rule for the same attack, metric and subject", key=key)
        scopes.add(_scope(rule, known))
        metric = known.metrics.get(rule.attack, {}).get(rule.metric)
        if metric and metric.unit != "count" and rule.limit > 1:
            # `max: 80`, meant as a percentage, would pass everything.
            yield Problem(f"{rule.metric} runs from 0 to 1; write 80% as 0.8", key=key)


def _subject_problems(rule: Rule, known: KnownNames, key: tuple[str, int]) -> Iterator[Problem]:
    """Yield a problem for a subject that no target has: its rule would never be tested, and never block."""
    subjects = known.subjects.get(rule.attack)
    if (
        rule.subject is not None
        and subjects is not None
        and find_name(rule.subject, subjects) not in subjects
    ):
        hint = suggestion(rule.subject, list(subjects)) if subjects else "it has none in these targets"
        yield Problem(f"{rule.attack} has no subject '{rule.subject}'; {hint}", key=(*key, "subject"))


def _waiver_problems(policy: Policy, known: KnownNames) -> Iterator[Problem]:
    for index, waiver in enumerate(policy.waivers):
        yield from _name_problems(waiver, known, ("waivers", index))


def _name_problems(entry: Rule | Waiver, known: KnownNames, key: tuple[str, int]) -> Iterator[Problem]:
    if entry.attack not in known.metrics:
        hint = suggestion(entry.attack, list(known.metrics))
        yield Problem(f"unknown attack '{entry.attack}'; {hint}", key=(*key, "attack"))
    elif entry.metric is not None and entry.metric not in known.metrics[entry.attack]:
        hint = suggestion(entry.metric, list(known.metrics[entry.attack]))
        yield Problem(f"{entry.attack} has no metric '{entry.metric}'; {hint}", key=(*key, "metric"))
