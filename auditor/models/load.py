"""From a target to a `Model`, with every problem of its files at once."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

from auditor.core.errors import InputError, Problem, Problems
from auditor.core.kinds import Settings
from auditor.models.data.coded import with_coded_categories
from auditor.models.data.completion import complete, without_categories
from auditor.models.data.examples import check_columns, check_overlap
from auditor.models.data.features import Statistics
from auditor.models.data.labels import stated_classes
from auditor.models.data.rows import probe_rows, read_rows, vocabulary_of
from auditor.models.exposure import expose
from auditor.models.input_checks import find_doubt
from auditor.models.input_checks.skill import lack_of_skill
from auditor.models.loading.connection import Connection, connect, settle_batches, settle_request
from auditor.models.loading.probing import bare_victim, probe, refused_categories
from auditor.models.loading.tables import read_tables, sensitive_features, unused_note
from auditor.models.loading.whole_numbers import with_whole_numbers
from auditor.models.model import QUERYING_ATTACKS, Examples, Model
from auditor.models.remote.allowance import UNLIMITED, RowAllowance
from auditor.models.remote.link import Remote, with_attack_allowance
from auditor.models.remote.served_exposure import as_served
from auditor.models.remote.target import Endpoint, RemoteLimits
from auditor.models.sources.consistency import Dependence
from auditor.models.sources.decoder import OutputDecoder
from auditor.models.sources.encoders import tensor_encoder
from auditor.models.sources.metering import MeteredSource
from auditor.models.sources.onnx.codes import listed_codes
from auditor.models.sources.onnx.graph import PREDICTOR, Graph, read_graph
from auditor.models.sources.onnx.runtime import OnnxSource
from auditor.models.sources.outputs import infer_decoder
from auditor.models.sources.predictor import Predictor
from auditor.models.sources.protocol import RowsRefused
from auditor.models.sources.wiring import Wire, wire
from auditor.models.target import Exposure, ModelTarget
from auditor.tables.sheets import Sheet

HIDDEN_SCORES = (
    "The graph gives only labels or rounded scores, but whoever holds the file can take that step out. "
    "Audit an export that gives the full scores."
)


@contextmanager
def load(target: ModelTarget, settings: Settings) -> Iterator[Model]:
    """Read the target's files, probe its model, and check that the inputs suit it."""
    settings.progress("Loading the model")
    with ExitStack() as resources:
        problems, connection = Problems(), None
        with problems.gather():
            connection = connect(target, settings, resources)
        published, sheets = read_tables(target, problems)
        if connection is None or published is None:
            problems.raise_any()
        assert connection and published  # noqa: PT018
        model = _probed(target, connection, published, sheets, problems)
        settings.progress("Checking the model's answers")
        if not connection.handful:
            model = replace(model, doubt=find_doubt(model, [sheet.columns for sheet in sheets.values()]))
        yield with_attack_allowance(model)


def _probed(
    target: ModelTarget,
    connection: Connection,
    published: Statistics,
    sheets: dict[str, Sheet],
    problems: Problems,
) -> Model:
    """Fit the statistics and rows to the model, and probe it. Raise with `problems` and any further ones."""
    graph, limits = connection.graph, target.model if isinstance(target.model, RemoteLimits) else None
    # Rows that may not be sent are not used at all, as even their categories would reach the queries.
    usable = sheets if limits is None or limits.send_real_rows else {}
    tables, rows = list(usable.values()), {}
    warnings: list[str] = []
    with problems.gather():
        wires = wire(connection.tensors, published.features, target.inputs) if connection.tensors else None
        if graph and wires:
            published = with_coded_categories(published, listed_codes(graph, wires), tables)
        statistics = complete(published, wires, tables, keep=target.sensitive)
        with problems.gather():
            statistics, warnings = _accepted(connection, wires, statistics, tables, list(sheets.values()))
            predictor = connection.predictor(wires, statistics.features, tables)
        with problems.gather():
            sensitive = sensitive_features(target, statistics)
        vocabulary = vocabulary_of(statistics.features, tables)
        for name, sheet in usable.items():
            with problems.gather():
                rows[name] = read_rows(sheet, statistics.features, vocabulary)
                warnings += check_columns(rows[name], statistics.features, sheet, name)
    problems.raise_any()
    if target.access == "file" and target.exposure != Exposure():
        target = target.model_copy(update={"exposure": Exposure()})
        warnings.append("`exposure` is left out, since whoever holds the file gets the model's full answers.")
    if connection.handful and len(rows) == 2:
        check_overlap(Examples(rows["training"]), Examples(rows["holdout"]))
    canaries = settle_batches(connection, predictor, statistics.features)
    probe_as = partial(
        probe,
        predictor=predictor,
        statistics=statistics,
        rows={} if connection.handful else rows,
        sheets=sheets,
        allowance=connection.allowance,
    )
    model = as_served(target, probe_as) if isinstance(target.model, Endpoint) else probe_as(target)
    reads = tuple(filter(None, (published.file, *(sheet.file for sheet in sheets.values()))))
    return replace(
        model,
        sensitive=sensitive,
        graph=graph,
        vocabulary=vocabulary,
        remote=Remote(connection.source, limits, canaries, connection.address) if limits else None,
        random=canaries.dependence is Dependence.CHANCE,
        incomplete=_hidden_scores(target, graph, model.decoder) if graph else model.incomplete,
        files=(*(graph.files if graph else ()), *(read.path for read in reads)),
        reads=reads,
        notes=(*unused_note(published, statistics), *model.notes, *canaries.notes),
        warnings=(*warnings, *model.warnings, *canaries.warnings),
    )


def _hidden_scores(target: ModelTarget, graph: Graph, decoder: OutputDecoder) -> dict[str, str]:
    """Say why nothing can pass if others get a file that gives a label alone, or rounds after its weights."""
    steps = reversed(graph.operators(decoder.scores) if decoder.scores else ())
    last = takewhile(lambda step: not (PREDICTOR.search(step) or step.startswith(("MatMul", "Gemm"))), steps)
    full = decoder.scores and {"Round", "Floor", "Ceil"}.isdisjoint(last)
    return {} if full or target.access != "file" else dict.fromkeys(QUERYING_ATTACKS, HIDDEN_SCORES)


def _accepted(
    connection: Connection,
    wires: Sequence[Wire] | None,
    statistics: Statistics,
    tables: Sequence[Sheet],
    all_tables: Sequence[Sheet],
) -> tuple[Statistics, list[str]]:
    """Return the statistics without the fractions and categories that the model refuses, and any warning."""

    def refusals(given: Statistics, *, settled: bool) -> dict[str, list[int]]:
        predictor = connection.predictor(wires, given.features, tables)
        if not settled:
            settle_request(connection, predictor, given.features)
        return refused_categories(predictor, given, connection.allowance.sample, lazily=connection.handful)

    try:
        refused = refusals(statistics, settled=False)
    except RowsRefused:
        if wires or not (whole := with_whole_numbers(connection, statistics, tables, all_tables)):
            raise
        statistics, refused = whole, refusals(whole, settled=True)
    if not refused:
        return statistics, []
    warning = f"Categories of {', '.join(refused)} that the model refuses are left out."
    return without_categories(statistics, refused), [warning]


def with_onnx(model: Model, content: bytes, **keys: Any) -> Model:
    """Return the model with another ONNX graph, such as a retrained one, in place of its source.

    The statistics, rows and exposure stay the same objects, and no file is read. `keys` replace keys of
    the target, such as `inputs` and `output`. The graph must have the model's classes, in their order.
    """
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
        remote=None,
        random=False,
        incomplete=_hidden_scores(target, graph, decoder),
        target=target,
    )
    return replace(new, doubt=lack_of_skill(new))
