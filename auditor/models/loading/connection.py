"""Opening a target's source, of whichever kind, and settling how it is to be asked."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np

from auditor.core.errors import InputError, Problem
from auditor.core.kinds import Settings
from auditor.models.data.features import Feature, Rows
from auditor.models.data.rows import plausible_rows, vocabulary_of
from auditor.models.remote.allowance import (
    UNLIMITED,
    RowAllowance,
    loading_allowance,
    rows_without_mitigations,
)
from auditor.models.remote.target import Endpoint, RemoteFunction, RemoteLimits
from auditor.models.sources.consistency import Canaries, Dependence, find_dependence
from auditor.models.sources.encoders import raw_encoder, tensor_encoder
from auditor.models.sources.function import FunctionSource
from auditor.models.sources.metering import MeteredSource
from auditor.models.sources.onnx.graph import Graph, read_graph
from auditor.models.sources.onnx.runtime import OnnxSource
from auditor.models.sources.predictor import Predictor
from auditor.models.sources.protocol import Arrays, Tensor
from auditor.models.sources.wiring import Wire
from auditor.models.target import ModelTarget
from auditor.tables.sheets import Sheet

CANARY_ROWS = 32
"""A retrained model that changes one label in ten shows in these with a chance of 97%."""
TRIAL_ROWS = 2


@dataclass(frozen=True)
class Connection:
    """An open source, with what is known of it before any query."""

    source: MeteredSource
    allowance: RowAllowance
    tensors: Sequence[Tensor] = ()
    """Empty for a model that takes raw features by name."""
    graph: Graph | None = None
    address: str | None = None
    """An endpoint's URL, without secrets."""
    negotiate: Callable[[Iterator[Arrays]], None] | None = None
    """Finds out, with a few rows at a time, how an endpoint wants to be asked."""
    handful: bool = False
    """This is `check` on a deployed model, which is sent a few drawn rows and no more."""

    def predictor(
        self, wires: Sequence[Wire] | None, features: Sequence[Feature], tables: Sequence[Sheet]
    ) -> Predictor:
        """Return the source with the encoder of these features."""
        vocabulary = vocabulary_of(features, tables)
        if wires:
            known = self.graph.categories if self.graph else ()
            return Predictor(tensor_encoder(wires, features, vocabulary, known), self.source)
        # A server may ignore the names of columns, or not be sent any.
        return Predictor(raw_encoder(features, vocabulary, tables, ordered=bool(self.address)), self.source)


def connect(target: ModelTarget, settings: Settings, resources: ExitStack) -> Connection:
    """Open the target's source, and have `resources` close it. No row is sent yet."""
    model, checking = target.model, settings.scope == "check"
    if isinstance(model, Path):
        graph = read_graph(model)
        return Connection(MeteredSource(OnnxSource(graph), cached=False), RowAllowance(), graph.inputs, graph)
    if target.inputs and not isinstance(model, Endpoint):
        raise InputError(Problem("a function takes raw features, and does its own encoding", key=("inputs",)))
    if not isinstance(model, RemoteLimits):
        return Connection(
            MeteredSource(FunctionSource(model), cached=True), loading_allowance(None, checking)
        )
    rows = model.max_rows if settings.scope == "mitigations" else rows_without_mitigations(model.max_rows)
    limits = model.model_copy(update={"max_rows": rows})
    allowance = loading_allowance(model.max_rows, checking)
    if isinstance(model, RemoteFunction):
        source = MeteredSource(FunctionSource(model.function), cached=True, limits=limits)
        return Connection(source, allowance, handful=checking)
    # urllib3 opens a socket as it is imported, and no other audit may.
    from auditor.models.sources.endpoint.source import negotiate, open_endpoint

    endpoint = open_endpoint(model, settings.allow_endpoints, resources, encoded=bool(target.inputs))
    source = MeteredSource(endpoint, cached=True, limits=limits)
    source.batch_size = min(source.batch_size, endpoint.metadata.max_batch or UNLIMITED)
    return Connection(
        source,
        allowance,
        endpoint.tensors,
        address=endpoint.address,
        negotiate=partial(negotiate, endpoint, source),
        handful=checking,
    )


def settle_request(connection: Connection, predictor: Predictor, features: Sequence[Feature]) -> None:
    """Find out how an endpoint takes rows, and which outputs it gives on request."""
    if connection.negotiate:
        rng = np.random.default_rng(2)
        connection.negotiate(predictor.encoder(safe_rows(features, TRIAL_ROWS, rng)) for _ in repeat(None))


def settle_batches(connection: Connection, predictor: Predictor, features: Sequence[Feature]) -> Canaries:
    """Test whether a row always gets the same answer, and ask row by row from now on where that mends it."""
    metered, inner = connection.source, connection.source.source
    count = min(CANARY_ROWS, connection.allowance.sample // 2)
    draw = safe_rows if connection.handful else plausible_rows
    feeds = predictor.encoder(draw(features, count, np.random.default_rng(1)))
    batch = inner.fixed_batch(feeds) if isinstance(inner, OnnxSource) else None
    first = metered.send(feeds).arrays
    dependence = find_dependence(metered, feeds, first, min(batch or metered.batch_size, count))
    if isinstance(inner, OnnxSource) and inner.row_by_row and dependence is Dependence.NOTHING:
        dependence = Dependence.BATCH
    if dependence is Dependence.BATCH:
        if isinstance(inner, OnnxSource):
            inner.row_by_row = True
        else:
            metered.batch_size = 1
        first = metered.send(feeds).arrays
    metered.reserved_rows = count
    return Canaries(feeds, first, dependence)


def safe_rows(features: Sequence[Feature], count: int, rng: np.random.Generator) -> Rows:
    """Return drawn rows with the commonest categories, which no model refuses."""
    commonest = np.array([np.argmax(each.shares) if each.categories else np.nan for each in features])
    return np.where(np.isnan(commonest), plausible_rows(features, count, rng), commonest)
