"""Target files of either kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from auditor.core.documents import Document, read_document
from auditor.core.errors import InputError, Problem
from auditor.core.kinds import Attack, Kind, MetricSpec
from auditor.core.records import Record

TargetSource = str | Path | Mapping[str, Any] | Record

DATA_SUFFIXES = {".onnx", ".csv", ".tsv", ".parquet", ".jsonl", ".gz", ".pt"}


@dataclass(frozen=True)
class Target:
    name: str
    kind: Kind[Any, Any]
    spec: Any
    document: Document


def kinds() -> dict[str, Kind[Any, Any]]:
    from auditor.models.kind import MODEL
    from auditor.traces.kind import TRACE

    return {"model": MODEL, "trace": TRACE}


def attacks() -> dict[str, Attack[Any]]:
    """Return the attacks on all kinds of target, by name."""
    return {attack.name: attack for kind in kinds().values() for attack in kind.attacks}


def known_metrics() -> dict[str, dict[str, MetricSpec]]:
    """Return the metrics that each attack declares, by name."""
    return {name: {metric.name: metric for metric in attack.metrics} for name, attack in attacks().items()}


def target_schema() -> dict[str, Any]:
    either: Any = kinds()["model"].target | kinds()["trace"].target
    return TypeAdapter(either).json_schema()


def read_target(source: TargetSource, others: Sequence[Target] = ()) -> Target:
    """Waivers and baselines find a target by its name, so one that `others` have gets a number."""
    document = _document(source)
    kind = kinds().get(str(document.content.get("kind")))
    if kind is None:
        with document.locating():
            raise InputError(Problem("must be 'model' or 'trace'", key=("kind",)))
    spec = source if isinstance(source, kind.target) else document.parse(kind.target)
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


def _default_name(document: Document) -> str:
    """Never the folder's name, which differs between checkouts."""
    if document.path and document.path.stem != "target":
        return document.path.stem
    return str(document.content["kind"]).capitalize()
