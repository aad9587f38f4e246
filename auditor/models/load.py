"""From a target to a `Model`, with every problem of its files at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from auditor.core.documents import suggestion
from auditor.core.errors import InputError, Problem, Problems
from auditor.core.kinds import Settings
from auditor.core.names import fold
from auditor.models.allowance import FUNCTION_ALLOWANCE, UNLIMITED, RowAllowance
from auditor.models.data.coded import with_coded_categories
from auditor.models.data.completion import complete, without_categories
from auditor.models.data.examples import check_columns
from auditor.models.data.features import Statistics
from auditor.models.data.labels import stated_classes
from auditor.models.data.rows import read_rows, vocabulary_of
from auditor.models.data.statistics import read_statistics
from auditor.models.exposure import expose
from auditor.models.input_checks import find_doubt
from auditor.models.input_checks.skill import lack_of_skill
from auditor.models.model import Model
from auditor.models.probe_rows import probe_rows
from auditor.models.probing import bare_victim, probe, refused_categories
from auditor.models.sources.encoders import raw_encoder, tensor_encoder
from auditor.models.sources.function import FunctionSource
from auditor.models.sources.metering import MeteredSource
from auditor.models.sources.onnx.codes import listed_codes
from auditor.models.sources.onnx.graph import Graph, read_graph
from auditor.models.sources.onnx.runtime import OnnxSource
from auditor.models.sources.outputs import infer_decoder
from auditor.models.sources.predictor import Predictor
from auditor.models.sources.wiring import Wire, wire
from auditor.models.target import Exposure, ModelTarget
from auditor.tables.sheets import Sheet, read_sheet


@contextmanager
def load(target: ModelTarget, settings: Settings) -> Iterator[Model]:
    """Read the target's files, probe its model, and check that the inputs suit it."""
    settings.progress("Loading the model")
    problems, opened = Problems(), None
    with problems.gather():
        opened = _open(target)
    published, sheets = _read_tables(target, problems)
    if opened is None or published is None:
        problems.raise_any()
    assert opened and published  # noqa: PT018
    source, graph, allowance = opened
    tables, rows, warnings = list(sheets.values()), {}, []
    with problems.gather():
        wires = wire(graph.inputs, published.features, target.inputs) if graph else None
        if graph and wires:
            published = with_coded_categories(published, listed_codes(graph, wires), tables)
        statistics = complete(published, wires, tables, keep=target.sensitive)
        with problems.gather():
            predictor = _predictor(source, graph, wires, statistics, tables)
            if refused := refused_categories(predictor, statistics, allowance.sample):
                statistics = without_categories(statistics, refused)
                predictor = _predictor(source, graph, wires, statistics, tables)
                warnings.append(f"Categories of {', '.join(refused)} that the model refuses are left out.")
        with problems.gather():
            sensitive = _sensitive(target, statistics)
        vocabulary = vocabulary_of(statistics.features, tables)
        for name, sheet in sheets.items():
            with problems.gather():
                rows[name] = read_rows(sheet, statistics.features, vocabulary)
                warnings += check_columns(rows[name], statistics.features, sheet, name)
    problems.raise_any()
    if target.access == "file" and target.exposure != Exposure():
        target = target.model_copy(update={"exposure": Exposure()})
        warnings.append("`exposure` is left out, since whoever holds the file gets the model's full answers.")
    model = probe(target, predictor, statistics, rows, sheets, allowance)
    reads = tuple(filter(None, (published.file, *(sheet.file for sheet in tables))))
    model = replace(
        model,
        sensitive=sensitive,
        graph=graph,
        vocabulary=vocabulary,
        files=(*(graph.files if graph else ()), *(read.path for read in reads)),
        reads=reads,
        notes=(*_unused(published, statistics), *model.notes),
        warnings=(*warnings, *model.warnings),
    )
    settings.progress("Checking the model's answers")
    yield replace(model, doubt=find_doubt(model, [sheet.columns for sheet in tables]))


def with_onnx(model: Model, content: bytes, **keys: Any) -> Model:
    """Return the model with another ONNX graph, such as a retrained one, in place of its source.

    The statistics, rows and exposure stay the same objects, and no file is read. `keys` replace keys of
    the target, such as `inputs` and `output`. The graph must have the model's classes, in their order.
    """
    assert model.target
    target = ModelTarget.model_validate(dict(model.target) | keys)
    graph, features = read_graph(content), model.statistics.features
    wires = wire(graph.inputs, features, target.inputs)
    encoder = tensor_encoder(wires, features, model.vocabulary, graph.categories)
    predictor = Predictor(encoder, MeteredSource(OnnxSource(graph), cached=False))
    outputs, classes = predictor(probe_rows(features, UNLIMITED)), model.bare.api.classes
    stated = target.output if classes else target.output.model_copy(update={"kind": "value"})
    decoder = infer_decoder(outputs, stated, classes)
    if stated_classes(decoder.classes, classes) != classes:
        raise InputError(Problem("the new model has its classes in another order", key=("classes",)))
    bare = bare_victim(predictor, decoder, outputs, classes, model.statistics)
    new = replace(
        model,
        bare=bare,
        victim=expose(bare, model.exposure),
        allowance=RowAllowance(),
        graph=graph,
        predictor=predictor,
        decoder=decoder,
        target=target,
    )
    return replace(new, doubt=lack_of_skill(new))


def _open(target: ModelTarget) -> tuple[MeteredSource, Graph | None, RowAllowance]:
    """Return the target's source, its graph if it has one, and how many rows it may be sent."""
    if isinstance(target.model, Path):
        graph = read_graph(target.model)
        return MeteredSource(OnnxSource(graph), cached=False), graph, RowAllowance()
    if target.inputs:
        raise InputError(Problem("a function takes raw features, and does its own encoding", key=("inputs",)))
    return MeteredSource(FunctionSource(target.model), cached=True), None, FUNCTION_ALLOWANCE


def _predictor(
    source: MeteredSource,
    graph: Graph | None,
    wires: Sequence[Wire] | None,
    statistics: Statistics,
    tables: Sequence[Sheet],
) -> Predictor:
    features, vocabulary = statistics.features, vocabulary_of(statistics.features, tables)
    if graph and wires:
        return Predictor(tensor_encoder(wires, features, vocabulary, graph.categories), source)
    return Predictor(raw_encoder(features, vocabulary, tables), source)


def _read_tables(target: ModelTarget, problems: Problems) -> tuple[Statistics | None, dict[str, Sheet]]:
    published, sheets = None, {}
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
    return published, sheets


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
