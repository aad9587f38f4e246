"""Reading a target of either kind, and listing the kinds with their attacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from auditor.core.documents import Document, read_document
from auditor.core.errors import InputError, Problem
from auditor.core.kinds import Attack, Kind
from auditor.core.names import find_name
from auditor.core.records import Record
from auditor.core.report import Concern
from auditor.policy.policy import KnownNames

TargetSource = str | Path | Mapping[str, Any] | Record

DATA_SUFFIXES = {".onnx", ".csv", ".tsv", ".parquet", ".jsonl", ".gz", ".pt"}


@dataclass(frozen=True)
class Target:
    """A validated target file, with its kind and the name under which it is reported."""

    name: str
    kind: Kind[Any, Any]
    spec: Any
    document: Document


def kinds() -> dict[str, Kind[Any, Any]]:
    """Return the kinds of target by name. They load pandas, so `--help` does not import them."""
    from auditor.models.kind import MODEL
    from auditor.traces.kind import TRACE

    return {"model": MODEL, "trace": TRACE}


def attacks() -> dict[str, Attack[Any]]:
    """Return the attacks on all kinds of target, by name."""
    return {attack.name: attack for kind in kinds().values() for attack in kind.attacks}


def concern_of() -> dict[str, Concern]:
    """Return the concern of each attack."""
    return {name: attack.concern for name, attack in attacks().items()}


def known_names(targets: Sequence[Target] = ()) -> KnownNames:
    """Return the metrics that each attack declares, and the subjects that it has in these targets."""
    subjects: dict[str, list[str]] = {}
    for target in targets:
        for attack in target.kind.attacks:
            subjects.setdefault(attack.name, []).extend(target.kind.subjects(target.spec, attack.name))
    metrics = {name: {metric.name: metric for metric in attack.metrics} for name, attack in attacks().items()}
    return KnownNames(metrics, subjects)


def target_schema() -> dict[str, Any]:
    """Return the JSON Schema of a target file of either kind."""
    either: Any = kinds()["model"].target | kinds()["trace"].target
    return TypeAdapter(either).json_schema()


def read_target(source: TargetSource, others: Sequence[Target] = ()) -> Target:
    """Read and validate a target. Waivers and baselines go by name, so a name in `others` is numbered."""
    document = _document(source)
    kind = kinds().get(str(document.content.get("kind")))
    if kind is None:
        with document.locating():
            raise InputError(Problem("must be 'model' or 'trace'", key=("kind",)))
    spec = source if isinstance(source, kind.target) else document.parse(kind.target)
    _check_context(spec, document)
    name = spec.name or _default_name(document)
    numbered = (name if number == 1 else f"{name} ({number})" for number in range(1, len(others) + 2))
    return Target(next(n for n in numbered if all(n != other.name for other in others)), kind, spec, document)


def _document(source: TargetSource) -> Document:
    if not isinstance(source, str | Path):
        return Document(dict(source))
    path = Path(source)
    if path.suffix.lower() in DATA_SUFFIXES:
        raise InputError(Problem("not a target file; `auditor init` drafts one for a model or a trace", path))
    return read_document(path / "target.yaml" if path.is_dir() else path)


def _check_context(spec: Any, document: Document) -> None:
    with document.locating():
        for name in spec.context.special_categories or ():
            if find_name(name, spec.sensitive) not in spec.sensitive:
                cause = f"'{name}' is not listed under `sensitive`, so no attack tests it"
                raise InputError(Problem(cause, key=("context", "special_categories")))


def _default_name(document: Document) -> str:
    """Name a target after its file or its kind, never its folder, which differs between checkouts."""
    if document.path and document.path.stem != "target":
        return document.path.stem
    return str(document.content["kind"]).capitalize()
