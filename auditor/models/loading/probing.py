"""Asking a model, to learn what its outputs mean and which real rows it can answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.core.errors import Problems
from auditor.models.data.examples import check_overlap, in_fixed_order, mended, person_codes, unanswerable
from auditor.models.data.features import Rows, Statistics
from auditor.models.data.labels import (
    check_labels,
    distinct_labels,
    inferred_classes,
    label_indices,
    stated_classes,
)
from auditor.models.data.rows import probe_rows
from auditor.models.exposure import expose
from auditor.models.model import Examples, Model, balanced_sample
from auditor.models.oracle import Victim
from auditor.models.remote.allowance import RowAllowance
from auditor.models.remote.target import Endpoint
from auditor.models.sources.decoder import OutputDecoder
from auditor.models.sources.outputs import infer_decoder
from auditor.models.sources.predictor import Predictor
from auditor.models.sources.protocol import Outputs, RowsRefused, concatenate
from auditor.models.target import ModelTarget
from auditor.tables.sheets import Sheet, positions

MAX_FIRST_TRIES = 100
"""Drawn rows to try, one by one, for the first that the model takes."""
GAP_TRIAL_ROWS = 16
"""Drawn rows in which a missing value or an unpublished category is tried out."""


def refused_categories(
    predictor: Predictor, statistics: Statistics, sample: int, *, lazily: bool
) -> dict[str, list[int]]:
    """Return the published categories that the model refuses, as its training rows lacked them.

    `lazily` looks only if the model refuses the drawn sample.
    """

    def takes(rows: Rows) -> bool:
        try:
            predictor.source.run(predictor.encoder(rows))
        except RowsRefused:
            return False
        return True

    drawn = probe_rows(statistics.features, sample)[:MAX_FIRST_TRIES]
    if lazily and takes(drawn):
        return {}
    usual = next((row for row in drawn if takes(row[None])), drawn[0])
    predictor(usual[None])  # raises if the model takes no row at all
    refused = {}
    for column, feature in enumerate(statistics.features):
        trials = np.tile(usual, (len(feature.categories), 1))
        trials[:, column] = np.arange(len(trials))
        if feature.categories and not takes(trials):
            refused[feature.name] = [index for index, row in enumerate(trials) if not takes(row[None])]
    return refused


def probe(
    target: ModelTarget,
    predictor: Predictor,
    statistics: Statistics,
    rows: Mapping[str, Rows],
    sheets: Mapping[str, Sheet],
    allowance: RowAllowance,
) -> Model:
    """Ask about drawn and real rows, and return the model with its victim and its labelled rows.

    `rows` and `sheets` are those of the holdout and training files, by these names. Rows that must not be
    sent are left out of `rows`.
    """
    drawn = probe_rows(statistics.features, allowance.sample)
    replies = [predictor(drawn)]
    usable, kept, remarks = {}, {}, []
    asked_labels: list[str] = []
    for name, own in rows.items():
        refused = unanswerable(
            own, statistics.features, drawn[: min(GAP_TRIAL_ROWS, allowance.sample // 100 + 1)], predictor
        )
        own, kept[name], remark = mended(own, refused, statistics.features, name)
        usable[name] = own[kept[name]]
        texts = sheets[name].texts(target.label).to_numpy()[kept[name]] if target.label else None
        asked, texts = _sample(usable[name], texts, allowance.sample)
        replies.append(_ask(predictor, asked, sheets[name]))
        asked_labels += [] if texts is None else texts.tolist()
        remarks.append(remark)
    outputs = replace(replies[0], arrays=concatenate([reply.arrays for reply in replies]))
    in_files = (
        [text for sheet in sheets.values() for text in sheet.texts(target.label).unique()]
        if target.label
        else []
    )
    true_labels = target.classes or distinct_labels(in_files or list(statistics.by_class))
    decoder = infer_decoder(outputs, target.output, true_labels)
    classes, notes = decoder.classes, []
    if isinstance(target.model, Endpoint):
        classes = _without_echoes(decoder, replies[0], true_labels)
    if target.classes:
        classes = stated_classes(classes, target.classes)
    elif asked_labels and classes:
        predictions = decoder.answers(outputs).predictions[len(drawn) :].astype(np.int64)
        numbered, classes = classes, inferred_classes(classes, np.array(asked_labels, object), predictions)
        if classes != numbered:
            notes.append(
                f"The model numbers its classes. By its answers they stand for: {', '.join(classes)}."
            )
    if decoder.kind == "value" and not target.output.kind and not in_files:
        notes.append(
            "The model's one number is read as a regressor's value; `output.kind` can say otherwise."
        )
    bare = bare_victim(predictor, decoder, outputs, classes, statistics)
    problems, examples = Problems(), {}
    with problems.gather():
        victim = expose(bare, target.exposure)
    persons = person_codes(sheets, target.person) if target.person else {}
    for name, own in usable.items():
        with problems.gather():
            who = persons[name][kept[name]] if persons else None
            examples[name], remark = _labelled(
                Examples(own, None, who), sheets[name], kept[name], target.label, classes, name
            )
            remarks.append(remark)
    with problems.gather():
        if len(examples) == 2:
            remarks.append(check_overlap(examples["training"], examples["holdout"]))
    problems.raise_any()
    return Model(
        statistics=_with_class_names(statistics, classes),
        victim=victim,
        bare=bare,
        exposure=target.exposure,
        holdout=examples.get("holdout"),
        training=examples.get("training"),
        allowance=allowance,
        predictor=predictor,
        decoder=decoder,
        target=target,
        notes=tuple(notes),
        warnings=tuple(filter(None, remarks)),
    )


def bare_victim(
    predictor: Predictor,
    decoder: OutputDecoder,
    outputs: Outputs,
    classes: tuple[str, ...],
    statistics: Statistics,
) -> Victim:
    """Return the model as a victim that gives all it has. `outputs` are those of the probe."""
    api = replace(decoder.api, classes=classes, threshold=decoder.threshold(outputs))
    return Victim(api, partial(predictor.answer, decoder, statistics.bounds))


def _without_echoes(decoder: OutputDecoder, drawn: Outputs, true_labels: Sequence[str]) -> tuple[str, ...]:
    """Return the classes, with a number for any text that only real rows got: it may repeat such a row."""
    if decoder.label is None or drawn.arrays[decoder.label].dtype.kind != "O":
        return decoder.classes
    listed = (name for names in drawn.class_lists for name in names)
    known = positions(decoder.classes, [*set(drawn.arrays[decoder.label].flat), *true_labels, *listed]) >= 0
    return tuple(name if known[at] else f"class {at + 1}" for at, name in enumerate(decoder.classes))


def _sample(rows: Rows, texts: NDArray[Any] | None, count: int) -> tuple[Rows, NDArray[Any] | None]:
    """Return up to `count` rows with their labels: some of every label, whatever the order of lines."""
    if len(rows) <= count:
        return rows, texts
    if texts is None:
        return in_fixed_order(rows, None).rows[:count], None
    names, codes = np.unique(texts, return_inverse=True)
    chosen = balanced_sample(in_fixed_order(rows, codes), count)
    return chosen.rows, names[np.asarray(chosen.labels, int)]


def _ask(predictor: Predictor, rows: Rows, sheet: Sheet) -> Outputs:
    try:
        return predictor(rows)
    except RowsRefused as error:  # its detail may quote the row
        raise sheet.error(f"{error.cause} for some of these rows") from None


def _labelled(
    unlabelled: Examples,
    sheet: Sheet,
    kept: NDArray[np.bool_],
    label: str | None,
    classes: Sequence[str],
    name: str,
) -> tuple[Examples, str | None]:
    """Return the rows with their labels, and a warning about any that have none."""
    rows, persons = unlabelled.rows, unlabelled.persons
    if not label:
        return in_fixed_order(rows, None, persons), None
    if classes:
        indices = label_indices(sheet.texts(label).to_numpy()[kept], classes)
        return in_fixed_order(rows, indices, persons), check_labels(indices, classes, name)
    values = sheet.numbers(label)[kept]
    if not (known := ~np.isnan(values)).any():
        raise sheet.error("no row has a label")
    remark = None if known.all() else f"{(~known).sum():,} {name} rows have no label, and were left out."
    return in_fixed_order(rows[known], values[known], None if persons is None else persons[known]), remark


def _with_class_names(statistics: Statistics, classes: Sequence[str]) -> Statistics:
    places = positions(statistics.by_class, classes)
    named = zip(statistics.by_class.items(), places, strict=True)
    by_class = {classes[place] if place >= 0 else group: own for (group, own), place in named}
    return replace(statistics, by_class=by_class if classes else {})
