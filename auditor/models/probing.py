"""Asking a model, to learn what its outputs are and which real rows it can answer."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from auditor.core.errors import Problems
from auditor.models.data.examples import check_overlap, in_fixed_order, mended, unanswerable
from auditor.models.data.features import Rows, Statistics
from auditor.models.data.labels import (
    check_labels,
    distinct_labels,
    inferred_classes,
    label_indices,
    stated_classes,
)
from auditor.models.data.rows import plausible_rows
from auditor.models.exposure import expose
from auditor.models.model import Examples, Model
from auditor.models.oracle import Answers, Victim
from auditor.models.sources.onnx.runtime import Arrays, Refused
from auditor.models.sources.outputs import interpret
from auditor.models.sources.predictor import Predictor
from auditor.models.sources.reading import Reading, check_finite, unanswered
from auditor.models.target import ModelTarget
from auditor.tables.sheets import Sheet, positions

PROBE_ROWS = 2000


def _drawn(statistics: Statistics) -> Rows:
    """The same for every seed: what a model is must not depend on the audit's luck."""
    return plausible_rows(statistics.features, PROBE_ROWS, np.random.default_rng(0))


def refused_categories(predictor: Predictor, statistics: Statistics) -> dict[str, list[int]]:
    """An encoder may raise on a published category that its training rows lacked."""

    def takes(rows: Rows) -> bool:
        try:
            predictor(rows)
        except Refused:
            return False
        return True

    drawn = _drawn(statistics)[:100]
    usual = next((row for row in drawn if takes(row[None])), drawn[0])
    check_finite(predictor(usual[None]))  # raises if the model takes no row at all
    refused = {}
    for column, feature in enumerate(statistics.features):
        trials = np.tile(usual, (len(feature.categories), 1))
        trials[:, column] = np.arange(len(trials))
        if feature.categories and not takes(trials):
            refused[feature.name] = [index for index, row in enumerate(trials) if not takes(row[None])]
    return refused


def question(
    target: ModelTarget,
    predictor: Predictor,
    statistics: Statistics,
    rows: Mapping[str, Rows],
    sheets: Mapping[str, Sheet],
) -> tuple[Model, Reading]:
    """`rows` and `sheets` are those of the holdout and training files, by these names."""
    drawn = _drawn(statistics)
    outputs = [predictor(drawn)]
    check_finite(outputs[0])
    usable, kept, remarks = {}, {}, []
    for name, own in rows.items():
        refused = unanswerable(own, statistics.features, drawn[:16], lambda r: check_finite(predictor(r)))
        own, kept[name], remark = mended(own, refused, statistics.features, name)
        usable[name] = own[kept[name]]
        outputs.append(_ask(predictor, usable[name], sheets[name]))
        remarks.append(remark)
    texts = {n: sheets[n].texts(target.label).to_numpy()[kept[n]] for n in rows} if target.label else {}
    truths = target.classes or distinct_labels(
        [t for own in texts.values() for t in set(own)] or list(statistics.by_class)
    )
    seen = {name: np.concatenate([each[name] for each in outputs]) for name in outputs[0]}
    reading = interpret(seen, predictor, target.output, truths)
    classes, notes = reading.classes, []
    if target.classes:
        classes = stated_classes(classes, target.classes)
    elif texts and classes:
        predictions = reading.answers(seen).predictions[len(drawn) :].astype(np.int64)
        classes = inferred_classes(classes, np.concatenate(list(texts.values())), predictions)
        if classes != reading.classes:
            notes.append(
                f"The model numbers its classes. By its answers they stand for: {', '.join(classes)}."
            )
    if reading.kind == "value" and not target.output.kind and not texts:
        notes.append(
            "The model's one number is read as a regressor's value; `output.kind` can say otherwise."
        )
    bare = Victim(
        replace(reading.api, classes=classes), partial(_answer, predictor, reading, statistics.bounds)
    )
    problems, examples = Problems(), {}
    with problems.gather():
        victim = expose(bare, target.exposure)
    for name, own in usable.items():
        with problems.gather():
            examples[name], remark = _labelled(own, sheets[name], kept[name], target.label, classes, name)
            remarks.append(remark)
    with problems.gather():
        if len(examples) == 2:
            remarks.append(check_overlap(examples["training"], examples["holdout"]))
    problems.raise_any()
    model = Model(
        statistics=_with_class_names(statistics, classes),
        victim=victim,
        bare=bare,
        exposure=target.exposure,
        holdout=examples.get("holdout"),
        training=examples.get("training"),
        target=target,
        notes=tuple(notes),
        warnings=tuple(filter(None, remarks)),
    )
    return model, reading


def _ask(predictor: Predictor, rows: Rows, sheet: Sheet) -> Arrays:
    try:
        outputs = predictor(rows)
        check_finite(outputs)
    except Refused:  # its message may quote the row
        raise sheet.error("the model fails on some of these rows, or returns NaN for them") from None
    return outputs


def _answer(predictor: Predictor, reading: Reading, bounds: Rows, rows: Rows) -> Answers:
    """A query that has no answer because it is out of range, as under a logarithm, gets that of the bound."""
    if not len(rows):
        probabilities = np.empty((0, len(reading.classes))) if reading.api.output == "probabilities" else None
        return Answers(np.empty(0, np.int64), probabilities)
    failed = np.ones(len(rows), bool)
    with suppress(Refused):
        outputs = predictor(rows)
        if not (failed := unanswered(outputs)).any():
            return reading.answers(outputs)
    within = np.fmin(np.fmax(rows, bounds[0]), bounds[1])
    return reading.answers(predictor(np.where(failed[:, None] & ~np.isnan(rows), within, rows)))


def _labelled(
    rows: Rows, sheet: Sheet, kept: NDArray[np.bool_], label: str | None, classes: Sequence[str], name: str
) -> tuple[Examples, str | None]:
    if not label:
        return in_fixed_order(rows, None), None
    if classes:
        indices = label_indices(sheet.texts(label).to_numpy()[kept], classes)
        return in_fixed_order(rows, indices), check_labels(indices, classes, name)
    values = sheet.numbers(label)[kept]
    if not (known := ~np.isnan(values)).any():
        raise sheet.error("no row has a label")
    remark = None if known.all() else f"{(~known).sum():,} {name} rows have no label, and were left out."
    return in_fixed_order(rows[known], values[known]), remark


def _with_class_names(statistics: Statistics, classes: Sequence[str]) -> Statistics:
    places = positions(statistics.by_class, classes)
    named = zip(statistics.by_class.items(), places, strict=True)
    by_class = {classes[place] if place >= 0 else group: own for (group, own), place in named}
    return replace(statistics, by_class=by_class if classes else {})
