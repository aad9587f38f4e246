"""From a target to a `Model`, with every problem of its files at once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from auditor.core.documents import suggestion
from auditor.core.errors import InputError, Problem, Problems
from auditor.core.kinds import Settings
from auditor.core.tables import fold
from auditor.models.completion import complete
from auditor.models.examples import check_overlap, in_fixed_order, mended, unanswerable
from auditor.models.exposure import expose
from auditor.models.features import Rows, Statistics
from auditor.models.graph import Graph, read_graph
from auditor.models.labels import (
    check_labels,
    distinct_labels,
    inferred_classes,
    label_indices,
    stated_classes,
)
from auditor.models.model import Examples, Model
from auditor.models.oracle import Answers, Victim
from auditor.models.outputs import Reading, check_finite, interpret
from auditor.models.overview import overview
from auditor.models.predictor import Predictor, function_predictor, onnx_predictor
from auditor.models.published import read_statistics
from auditor.models.rows import plausible_rows, read_rows, vocabulary_of
from auditor.models.runtime import Arrays, Refused, Session
from auditor.models.sanity import find_doubt
from auditor.models.sheets import Sheet, positions, read_sheet
from auditor.models.target import ModelTarget
from auditor.models.wiring import wire

__all__ = ["load", "overview"]

PROBE_ROWS = 2000


@contextmanager
def load(target: ModelTarget, settings: Settings) -> Iterator[Model]:
    settings.progress("Loading the model")
    problems = Problems()
    graph, session, published, sheets = _read_files(target, problems)
    if published is None or (isinstance(target.model, Path) and session is None):
        problems.raise_any()
    assert published is not None
    with problems.gather():
        wires = wire(graph, published.features, target.inputs) if graph else None
        statistics = complete(published, wires, list(sheets.values()))
        vocabulary = vocabulary_of(statistics.features, list(sheets.values()))
        rows = {}
        for name, sheet in sheets.items():
            with problems.gather():
                rows[name] = read_rows(sheet, statistics.features, vocabulary)
        with problems.gather():
            sensitive = _sensitive(target, statistics)
        if callable(target.model):
            predictor = function_predictor(target.model, statistics, vocabulary, list(sheets.values()))
        elif graph and session and wires:
            predictor = onnx_predictor(graph, session, wires, statistics, vocabulary)
        # The same for every seed: what a model is must not depend on the audit's luck.
        drawn = plausible_rows(statistics.features, PROBE_ROWS, np.random.default_rng(0))
        check_finite(predictor(drawn[:2]))
    problems.raise_any()
    model, reading = _question(target, predictor, statistics, drawn, rows, sheets)
    settings.progress("Checking the model's answers")
    given = (target.statistics, target.holdout, target.training)
    files = (*(graph.files if graph else ()), *(each for each in given if isinstance(each, Path)))
    model = replace(
        model, sensitive=sensitive, files=files, notes=(*_unused(published, statistics), *model.notes)
    )
    orders = [sheet.columns for sheet in sheets.values()]
    yield replace(model, doubt=find_doubt(model, predictor, reading, graph, orders))


def _read_files(
    target: ModelTarget, problems: Problems
) -> tuple[Graph | None, Session | None, Statistics | None, dict[str, Sheet]]:
    graph, session, published, sheets = None, None, None, {}
    with problems.gather():
        if isinstance(target.model, Path):
            graph = read_graph(target.model)
            session = Session(graph)
        elif target.inputs:
            problems.add(Problem("a function takes raw features, and does its own encoding", key=("inputs",)))
    with problems.gather():
        published = _without_label(read_statistics(target.statistics), target.label)
    expected = [*(f.name for f in (published.features if published else ())), target.label or "label"]
    for name, source in (("holdout", target.holdout), ("training", target.training)):
        with problems.gather():
            if source is not None:
                sheets[name] = read_sheet(source, (name,), expected)
                if target.label:
                    sheets[name].column(target.label)
    return graph, session, published, sheets


def _without_label(statistics: Statistics, label: str | None) -> Statistics:
    features = tuple(f for f in statistics.features if not label or fold(f.name) != fold(label))
    if not features:
        raise InputError(Problem("lists no feature but the label", key=("statistics",)))
    return replace(statistics, features=features)


def _sensitive(target: ModelTarget, statistics: Statistics) -> tuple[str, ...]:
    names = [feature.name for feature in statistics.features]
    known = {fold(name): name for name in names} | {name: name for name in names}
    if unknown := [(at, name) for at, name in enumerate(target.sensitive) if fold(name) not in known]:
        cause = "'{}' is no feature of the model; {}"
        raise InputError(
            *(Problem(cause.format(n, suggestion(n, names)), key=("sensitive", at)) for at, n in unknown)
        )
    return tuple(dict.fromkeys(known.get(name) or known[fold(name)] for name in target.sensitive))


def _unused(published: Statistics, statistics: Statistics) -> list[str]:
    taken = {feature.name for feature in statistics.features}
    unused = [feature.name for feature in published.features if feature.name not in taken]
    return [f"The model does not take these published features: {', '.join(unused)}."] if unused else []


def _question(
    target: ModelTarget,
    predictor: Predictor,
    statistics: Statistics,
    drawn: Rows,
    rows: Mapping[str, Rows],
    sheets: Mapping[str, Sheet],
) -> tuple[Model, Reading]:
    """Asks the model, to learn what its outputs are and which real rows it can answer."""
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
    bare = Victim(replace(reading.api, classes=classes), lambda queries: _answer(predictor, reading, queries))
    problems, examples = Problems(), {}
    with problems.gather():
        victim = expose(bare, target.exposure)
    for name, own in usable.items():
        with problems.gather():
            if texts and classes:
                indices = label_indices(texts[name], classes)
                remarks.append(check_labels(indices, classes, name))
                examples[name] = in_fixed_order(own, indices)
            else:
                values = sheets[name].numbers(target.label)[kept[name]] if target.label else None
                examples[name] = _with_values(own, values, sheets[name])
    with problems.gather():
        if len(examples) == 2:
            remarks.append(check_overlap(examples["training"], examples["holdout"]))
    problems.raise_any()
    model = Model(
        statistics=_with_class_names(statistics, classes),
        victim=victim,
        bare=bare,
        exposure=target.exposure,
        query_limit=target.exposure.query_limit,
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


def _answer(predictor: Predictor, reading: Reading, rows: Rows) -> Answers:
    if len(rows):
        return reading.answers(predictor(rows))
    probabilities = np.empty((0, len(reading.classes))) if reading.api.output == "probabilities" else None
    return Answers(np.empty(0, np.int64), probabilities)


def _with_values(rows: Rows, values: Rows | None, sheet: Sheet) -> Examples:
    if values is None:
        return in_fixed_order(rows, None)
    if not (known := ~np.isnan(values)).any():
        raise sheet.error("no row has a label")
    return in_fixed_order(rows[known], values[known])


def _with_class_names(statistics: Statistics, classes: Sequence[str]) -> Statistics:
    places = positions(statistics.by_class, classes)
    named = zip(statistics.by_class.items(), places, strict=True)
    by_class = {classes[place] if place >= 0 else group: own for (group, own), place in named}
    return replace(statistics, by_class=by_class if classes else {})
