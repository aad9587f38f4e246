"""Policy files, and what they inherit."""

from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, Literal

from auditor.core.documents import Document, read_document, suggestion
from auditor.core.errors import InputError, Problem
from auditor.core.kinds import MetricSpec
from auditor.core.records import Record
from auditor.core.report import Attacker, Rule, Waiver

BUILT_IN = ("default", "strict")

Known = Mapping[str, Mapping[str, MetricSpec]]
"""The metrics of each attack."""


class Policy(Record):
    name: str | None = None
    extends: str | None = None
    """`default`, `strict`, or another policy file."""
    attacker: Attacker = Attacker()
    on_inconclusive: Literal["block", "warn"] = "block"
    rules: tuple[Rule, ...] = ()
    """Each replaces an inherited rule for the same attack, metric and subject."""
    waivers: tuple[Waiver, ...] = ()


PolicySource = str | Path | Policy | Mapping[str, Any]


def load_policy(source: PolicySource, known: Known) -> tuple[Policy, tuple[Path, ...]]:
    """The policy with all that it inherits, and the user's files that it came from."""
    return _resolved(_document(source, Path()), known, ())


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


def _resolved(document: Document, known: Known, files: tuple[Path, ...]) -> tuple[Policy, tuple[Path, ...]]:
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
    parent, files = _resolved(inherited, known, files)
    merged = {
        "attacker": parent.attacker.model_copy(update=policy.attacker.model_dump(exclude_unset=True)),
        "rules": tuple({_scope(rule): rule for rule in parent.rules + policy.rules}.values()),
        "waivers": parent.waivers + policy.waivers,
    }
    return parent.model_copy(update={f: getattr(policy, f) for f in policy.model_fields_set} | merged), files


def _scope(rule: Rule) -> tuple[str, str, str | None]:
    return rule.attack, rule.metric, rule.subject


def _rule_problems(policy: Policy, known: Known) -> Iterator[Problem]:
    for index, rule in enumerate(policy.rules):
        yield from _name_problems(rule, known, ("rules", index))
        if _scope(rule) in map(_scope, policy.rules[:index]):
            yield Problem("a second rule for the same attack, metric and subject", key=("rules", index))
        metric = known.get(rule.attack, {}).get(rule.metric)
        if metric and metric.unit != "count" and rule.limit > 1:
            # `max: 80`, meant as a percentage, would pass everything.
            yield Problem(f"{rule.metric} runs from 0 to 1; write 80% as 0.8", key=("rules", index))


def _waiver_problems(policy: Policy, known: Known) -> Iterator[Problem]:
    for index, waiver in enumerate(policy.waivers):
        yield from _name_problems(waiver, known, ("waivers", index))


def _name_problems(entry: Rule | Waiver, known: Known, key: tuple[str, int]) -> Iterator[Problem]:
    if entry.attack not in known:
        hint = suggestion(entry.attack, list(known))
        yield Problem(f"unknown attack '{entry.attack}'; {hint}", key=(*key, "attack"))
    elif entry.metric is not None and entry.metric not in known[entry.attack]:
        hint = suggestion(entry.metric, list(known[entry.attack]))
        yield Problem(f"{entry.attack} has no metric '{entry.metric}'; {hint}", key=(*key, "metric"))
