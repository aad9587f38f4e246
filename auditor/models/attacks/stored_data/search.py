"""Search one file for rows and identifiers, and sum up what it holds."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from auditor.core.measurements import Facts, Measurement, Metric
from auditor.models.attacks.extraction.query_distribution import query_distribution
from auditor.models.attacks.stored_data.blobs import read_blobs
from auditor.models.attacks.stored_data.columns import find_stored_columns
from auditor.models.attacks.stored_data.constants import IMPUTING, Constant, read_constants
from auditor.models.attacks.stored_data.matching import SAMPLE_ROWS, Mask
from auditor.models.attacks.stored_data.metadata import (
    NAMES_PLACE,
    PLACE,
    Metadata,
    number_tables,
    read_metadata,
)
from auditor.models.attacks.stored_data.rows import find_lookalikes, find_stored_rows
from auditor.models.attacks.stored_data.vocabularies import FEW_PEOPLE, VocabularyFinding, search_vocabularies
from auditor.models.data.features import Feature, Statistics
from auditor.models.model import Examples
from auditor.models.sources.encoders import InputEncoder
from auditor.models.sources.onnx.graph import Graph

UNMATCHED = (
    "The model works by keeping rows, but none of them is in the training or holdout file. "
    "Check that `training` is what it was trained on, and that `inputs` scales the features as in training."
)
LOOKALIKE = (
    "The file's {place} looks like a table of real rows, which kernel models keep. "
    "Add `training`, so that the audit can tell."
)
SEALED = "Packed bytes that cannot be searched, and could hold people's rows, are in {place}. Remove them."


def search_file(
    graph: Graph,
    encoder: InputEncoder,
    features: tuple[Feature, ...],
    files: tuple[Examples | None, Examples | None],
    label: str,
) -> Measurement:
    """Return the counts of stored rows and identifiers, with their places.

    `files` are the training and the holdout rows.
    """
    training, holdout = files
    constants, metadata = read_constants(graph.stored), read_metadata(graph.stored)
    unpacked, sealed = read_blobs([*constants, metadata.text])
    constants += unpacked
    tables = [*_numeric_tables(constants), *metadata.numbers]
    real, held = [each.rows for each in files if each], {}
    if real:
        rows, members = np.vstack(real), len(training.rows) if training else 0
        held = find_stored_rows(graph, encoder, tables, rows, members)
        held |= find_stored_columns([table for table in tables if table not in held], rows, members)
    matched = int(np.any(list(held.values()), axis=0).sum())
    kept = max((constant.kept_rows for constant in constants), default=0)
    unmatched = bool(training and kept and not matched)
    count, incomplete = Metric(value=max(matched, kept)), SEALED.format(place=sealed[0]) if sealed else None
    if unmatched:
        count, incomplete = Metric(value=kept, low=0, high=kept), UNMATCHED
    elif not training and not count.value:
        rng = np.random.default_rng(0)
        typical = holdout.rows if holdout else query_distribution(Statistics(features)).draw(SAMPLE_ROWS, rng)
        lookalike = next(find_lookalikes(graph, encoder, tables, typical), None)
        incomplete = LOOKALIKE.format(place=lookalike.place) if lookalike else incomplete
    vocabularies = search_vocabularies(graph, encoder, constants, files, label)
    identifiers = metadata.identifiers.union(metadata.named, *(each.identifiers for each in vocabularies))
    places = _places(constants, held, vocabularies, metadata)
    return Measurement(
        attack="stored_data",
        metrics={"stored_rows": count, "stored_identifiers": Metric(value=len(identifiers))},
        facts={"searched_rows": sum(map(len, real)), "matched_rows": matched},
        tables={"places": places} if places else {},
        notes=tuple(_notes(metadata, vocabularies, training)),
        incomplete=incomplete,
    )


def _numeric_tables(constants: Sequence[Constant]) -> Iterator[Constant]:
    """Yield the constants that could hold rows, and the lists of numbers in those that are text."""
    for constant in constants:
        if constant.is_text:
            yield from number_tables(constant.place, map(str, constant.values.ravel()))
        elif constant.values.size > 1:
            yield constant


def _places(
    constants: Sequence[Constant],
    held: Mapping[Constant, Mask],
    vocabularies: Sequence[VocabularyFinding],
    metadata: Metadata,
) -> tuple[Facts, ...]:
    """List each place that holds people, with its kind, which decides what removes them."""
    found = [
        (table.place, _table_kind(table), max(table.kept_rows, int(np.sum(held.get(table, 0)))))
        for table in dict.fromkeys([*held, *(each for each in constants if each.kept_rows)])
    ]
    found += [
        (each.place, "class_names" if each.class_names else "vocabulary", len(each.identifiers))
        for each in vocabularies
    ]
    found += [(PLACE, "metadata", len(metadata.identifiers)), (NAMES_PLACE, "names", len(metadata.named))]
    return tuple({"where": where, "kind": kind, "count": count} for where, kind, count in found if count)


def _table_kind(table: Constant) -> str:
    if table.attribute == "support_vectors":
        return "support_vectors"
    if table.readers & IMPUTING:
        return "imputer"
    return "neighbours" if table.kept_rows else "rows"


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
