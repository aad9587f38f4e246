"""Stored data: the real rows and people's identifiers that a model's file holds, for anyone to read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Facts, Measurement, Metric
from auditor.models.model import Examples, Model

if TYPE_CHECKING:
    from auditor.models.attacks.stored_data.constants import Constant
    from auditor.models.attacks.stored_data.metadata import Metadata
    from auditor.models.attacks.stored_data.vocabularies import VocabularyFinding
    from auditor.models.sources.encoders import InputEncoder
    from auditor.models.sources.onnx.graph import Graph


def measure(model: Model, settings: Settings) -> list[Measurement]:
    """Search the model's own graph. The result says where and how many, and never what."""
    if model.graph is None or model.predictor is None:
        return [
            Measurement(attack="stored_data", missing="Only an ONNX file can be searched.", applies=False)
        ]
    label = (model.target.label if model.target else None) or ""
    parts = model.graph, model.predictor.encoder, model.training, model.holdout, label
    return [settings.cache.call(_search_file, *parts)]


def _search_file(
    graph: Graph, encoder: InputEncoder, training: Examples | None, holdout: Examples | None, label: str
) -> Measurement:
    from auditor.models.attacks.stored_data.constants import read_constants
    from auditor.models.attacks.stored_data.metadata import PLACE, read_metadata
    from auditor.models.attacks.stored_data.rows import find_stored_rows
    from auditor.models.attacks.stored_data.vocabularies import search_vocabularies

    constants, metadata = read_constants(graph.stored), read_metadata(graph.stored)
    real, held = [each.rows for each in (training, holdout) if each], {}
    if real:
        members = len(training.rows) if training else 0
        held = find_stored_rows(graph, encoder, [*constants, *metadata.numbers], np.vstack(real), members)
    matched = int(np.any(list(held.values()), axis=0).sum())
    by_nature = max((constant.rows_by_nature for constant in constants), default=0)
    vocabularies = search_vocabularies(graph, encoder, constants, (training, holdout), label)
    identifiers = metadata.identifiers.union(*(each.identifiers for each in vocabularies))

    counts = {constant: constant.rows_by_nature for constant in constants if constant.rows_by_nature}
    counts |= {constant: max(int(rows.sum()), counts.get(constant, 0)) for constant, rows in held.items()}
    places = [_place(constant.place, _kind_of(constant), count) for constant, count in counts.items()]
    places += [
        _place(each.place, "class_names" if each.class_names else "vocabulary", len(each.identifiers))
        for each in vocabularies
        if each.identifiers
    ]
    places += [_place(PLACE, "metadata", len(metadata.identifiers))] if metadata.identifiers else []
    unmatched = bool(training and by_nature and not matched)
    return Measurement(
        attack="stored_data",
        metrics={
            "stored_rows": Metric(value=by_nature, low=0, high=by_nature)
            if unmatched
            else Metric(value=max(matched, by_nature)),
            "stored_identifiers": Metric(value=len(identifiers)),
        },
        facts={"searched_rows": sum(map(len, real)), "matched_rows": matched, "constants": len(constants)},
        tables={"places": tuple(places)} if places else {},
        notes=tuple(_notes(metadata, vocabularies, training)),
        incomplete=_UNMATCHED if unmatched else None,
    )


_UNMATCHED = (
    "The model works by keeping rows, but none of them is in the training or holdout file. "
    "Check that `training` is what it was trained on, and that `inputs` scales the features as in training."
)


def _place(where: str, kind: str, count: int) -> Facts:
    return {"where": where, "kind": kind, "count": count}


def _kind_of(constant: Constant) -> str:
    """Return what sort of table holds the rows, which decides what removes them."""
    if constant.attribute == "support_vectors":
        return "support_vectors"
    if constant.values.dtype.kind == "f" and constant.readers & {"IsNaN", "dist_nan_euclidean"}:
        return "imputer"
    return "neighbours" if constant.rows_by_nature else "rows"


def _notes(
    metadata: Metadata, vocabularies: Sequence[VocabularyFinding], training: Examples | None
) -> Iterator[str]:
    if training is None:
        yield (
            "Without `training`, only operators that are known to keep rows were counted. "
            "Add it to search every constant."
        )
    if rare := [each for each in vocabularies if each.rare]:
        from auditor.models.attacks.stored_data.vocabularies import FEW_PEOPLE

        where = "; ".join(each.place for each in rare[:3]) + ("; and elsewhere" if len(rare) > 3 else "")
        yield (
            f"Categories that fewer than {FEW_PEOPLE} people hold: {sum(each.rare for each in rare):,}, "
            f"in {where}. The file shows that somebody had each. Merge rare categories before training."
        )
    leftovers = {
        "stack traces": metadata.stack_traces,
        "file paths": metadata.paths,
        "contact details of its authors": metadata.authors,
    }
    if found := [f"{name} ({count:,})" for name, count in leftovers.items() if count]:
        yield f"The file's metadata holds {' and '.join(found)}. `auditor harden` strips the metadata."


STORED_DATA: Attack[Model] = Attack(
    name="stored_data",
    metrics=(
        MetricSpec("stored_rows", "count", no_leak=0, brief=True),
        MetricSpec("stored_identifiers", "count", no_leak=0, brief=True),
    ),
    run=measure,
)
