"""From a target to a `Model`, with every problem of its files at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from auditor.core.documents import suggestion
from auditor.core.errors import InputError, Problem, Problems
from auditor.core.kinds import Settings
from auditor.models.data.completion import complete, without_categories
from auditor.models.data.examples import check_columns
from auditor.models.data.features import Statistics
from auditor.models.data.rows import read_rows, vocabulary_of
from auditor.models.data.statistics import read_statistics
from auditor.models.input_checks.sanity import find_doubt
from auditor.models.model import Model
from auditor.models.probing import question, refused_categories
from auditor.models.sources.onnx.graph import Graph, read_graph
from auditor.models.sources.onnx.runtime import Session
from auditor.models.sources.onnx.wiring import wire
from auditor.models.sources.predictor import Predictor, function_predictor, onnx_predictor
from auditor.models.target import ModelTarget
from auditor.tables.layout import fold
from auditor.tables.sheets import Sheet, read_sheet


@contextmanager
def load(target: ModelTarget, settings: Settings) -> Iterator[Model]:
    settings.progress("Loading the model")
    problems = Problems()
    graph, session, published, sheets = _read_files(target, problems)
    if published is None or (isinstance(target.model, Path) and session is None):
        problems.raise_any()
    assert published is not None
    tables, rows, warnings = list(sheets.values()), {}, []
    with problems.gather():
        wires = wire(graph, published.features, target.inputs) if graph else None
        statistics = complete(published, wires, tables, keep=target.sensitive)

        def connect(statistics: Statistics) -> Predictor:
            vocabulary = vocabulary_of(statistics.features, tables)
            if callable(target.model):
                return function_predictor(target.model, statistics, vocabulary, tables)
            assert graph and session and wires  # noqa: PT018
            return onnx_predictor(graph, session, wires, statistics, vocabulary)

        with problems.gather():
            predictor = connect(statistics)
            if refused := refused_categories(predictor, statistics):
                statistics = without_categories(statistics, refused)
                predictor = connect(statistics)
                warnings.append(f"Categories of {', '.join(refused)} that the model refuses are left out.")
        with problems.gather():
            sensitive = _sensitive(target, statistics)
        vocabulary = vocabulary_of(statistics.features, tables)
        for name, sheet in sheets.items():
            with problems.gather():
                rows[name] = read_rows(sheet, statistics.features, vocabulary)
                warnings += check_columns(rows[name], statistics.features, sheet, name)
    problems.raise_any()
    model, reading = question(target, predictor, statistics, rows, sheets)
    settings.progress("Checking the model's answers")
    given = (target.statistics, target.holdout, target.training)
    yield replace(
        model,
        sensitive=sensitive,
        doubt=find_doubt(model, predictor, reading, graph, [sheet.columns for sheet in tables]),
        files=(*(graph.files if graph else ()), *(each for each in given if isinstance(each, Path))),
        notes=(*_unused(published, statistics), *model.notes),
        warnings=(*warnings, *model.warnings),
    )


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
                if published and not any(sheets[name].has(feature.name) for feature in published.features):
                    raise sheets.pop(name).error("no line names the features of the statistics; add a header")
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
