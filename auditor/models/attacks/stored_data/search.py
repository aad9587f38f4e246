"""Search one file for rows and identifiers, and sum up what it holds."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from auditor.core.measurements import Facts, Measurement, Metric
from auditor.models.attacks.stored_data.constants import IMPUTING, Constant, read_constants
from auditor.models.attacks.stored_data.metadata import PLACE, Metadata, read_metadata
from auditor.models.attacks.stored_data.rows import find_stored_rows
from auditor.models.attacks.stored_data.scattered import find_scattered_rows
from auditor.models.attacks.stored_data.vocabularies import FEW_PEOPLE, VocabularyFinding, search_vocabularies
from auditor.models.model import Examples
from auditor.models.sources.encoders import InputEncoder
from auditor.models.sources.onnx.graph import Graph

UNMATCHED = (
    "The model works by keeping rows, but none of them is in the training or holdout file. "
    "Check that `training` is what it was trained on, and that `inputs` scales the features as in training."
)


def search_file(
    graph: Graph, encoder: InputEncoder, training: Examples | None, holdout: Examples | None, label: str
) -> Measurement:
    """Return the counts of stored rows and identifiers, with their places."""
    constants, metadata = read_constants(graph.stored), read_metadata(graph.stored)
    real, held = [each.rows for each in (training, holdout) if each], {}
    if real:
        members = len(training.rows) if training else 0
        tables, stacked = [*constants, *metadata.numbers], np.vstack(real)
        held = find_stored_rows(graph, encoder, tables, stacked, members)
        held |= find_scattered_rows([table for table in tables if table not in held], stacked)
    matched = int(np.any(list(held.values()), axis=0).sum())
    by_nature = max((constant.rows_by_nature for constant in constants), default=0)
    unmatched = bool(training and by_nature and not matched)
    rows = (
        Metric(value=by_nature, low=0, high=by_nature) if unmatched else Metric(value=max(matched, by_nature))
    )
    vocabularies = search_vocabularies(graph, encoder, constants, (training, holdout), label)
    identifiers = metadata.identifiers.union(*(each.identifiers for each in vocabularies))
    places = _places(constants, held, vocabularies, metadata)
    return Measurement(
        attack="stored_data",
        metrics={"stored_rows": rows, "stored_identifiers": Metric(value=len(identifiers))},
        facts={"searched_rows": sum(map(len, real)), "matched_rows": matched},
        tables={"places": places} if places else {},
        notes=tuple(_notes(metadata, vocabularies, training)),
        incomplete=UNMATCHED if unmatched else None,
    )


def _places(
    constants: Sequence[Constant],
    held: Mapping[Constant, NDArray[np.bool_]],
    vocabularies: Sequence[VocabularyFinding],
    metadata: Metadata,
) -> tuple[Facts, ...]:
    """List each place that holds people, with its kind, which decides what removes them."""
    found = [
        (table.place, _table_kind(table), max(table.rows_by_nature, int(np.sum(held.get(table, 0)))))
        for table in dict.fromkeys([*held, *(each for each in constants if each.rows_by_nature)])
    ]
    found += [
        (each.place, "class_names" if each.class_names else "vocabulary", len(each.identifiers))
        for each in vocabularies
    ]
    found.append((PLACE, "metadata", len(metadata.identifiers)))
    return tuple({"where": where, "kind": kind, "count": count} for where, kind, count in found if count)


def _table_kind(table: Constant) -> str:
    if table.attribute == "support_vectors":
        return "support_vectors"
    if table.readers & IMPUTING:
        return "imputer"
    return "neighbours" if table.rows_by_nature else "rows"


def _notes(
    metadata: Metadata, vocabularies: Sequence[VocabularyFinding], training: Examples | None
) -> Iterator[str]:
    if training is None:
        yield (
            "Without `training`, only operators that are known to keep rows were counted. "
            "Add it to search every constant."
        )
    if rare := [each for each in vocabularies if each.rare]:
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
