"""Queries to an endpoint, and finding the request that gets the most out of it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace

import numpy as np

from auditor.models.remote.target import Endpoint, ServingProtocol
from auditor.models.sources.endpoint.access import protocol_of, without_secrets
from auditor.models.sources.endpoint.bodies import MATRIX, Body, BodyLayout, body_layouts
from auditor.models.sources.endpoint.client import HttpClient, RequestRejected
from auditor.models.sources.endpoint.metadata import ServerMetadata, read_metadata
from auditor.models.sources.endpoint.replies import are_class_columns, read_reply
from auditor.models.sources.metering import MeteredSource
from auditor.models.sources.protocol import Arrays, Outputs, RowsRefused, Tensor, row_count

UNLISTED_OUTPUT = "predict_proba"
"""MLServer gives this to any client that names it, and so do many MLflow models, as `predict_method`."""
MAX_OUTPUTS_TRIED = 10


@dataclass(frozen=True)
class EndpointSource:
    """Posts one batch of rows in one request."""

    client: HttpClient
    protocol: ServingProtocol
    metadata: ServerMetadata
    tensors: Sequence[Tensor]
    """Empty where raw features are sent by name."""
    layout: BodyLayout | None = None
    """None until `negotiate` has found one that the server takes."""
    asks_for: Body = field(default_factory=dict)
    """The part of a request that selects outputs."""
    class_columns: bool = False
    """Each output is one class's probability, and is named after it."""

    @property
    def address(self) -> str:
        """The URL as a report may show it."""
        return without_secrets(self.client.url)

    def run(self, feeds: Arrays, /) -> Outputs:
        """Return the server's outputs for these inputs."""
        assert self.layout
        reply = self.client.post(self.layout(feeds) | self.asks_for)
        outputs = read_reply(self.protocol, reply, row_count(feeds))
        outputs = replace(outputs, version=outputs.version or self.metadata.version)
        if self.class_columns:
            joined = {"predictions": np.hstack(list(outputs.arrays.values()))}
            return replace(outputs, arrays=joined, class_lists=[tuple(outputs.arrays)])
        return outputs


def open_endpoint(
    endpoint: Endpoint, allowed: Collection[str], resources: ExitStack, *, encoded: bool
) -> EndpointSource:
    """Read the server's metadata, if its host is allowed.

    Where the server lists no inputs, `encoded` rows go as one matrix, and raw ones by name.
    """
    client = HttpClient(endpoint, allowed)
    resources.callback(client.close)
    protocol = protocol_of(endpoint, client.url)
    metadata = read_metadata(client, protocol)
    return EndpointSource(client, protocol, metadata, metadata.inputs or [MATRIX] * encoded)


def negotiate(source: EndpointSource, metered: MeteredSource, trials: Iterator[Arrays]) -> None:
    """Make `metered` use the first layout that the server takes, and ask for all that any client can get.

    Each attempt sends the next of the `trials`.
    """

    def attempt(candidate: EndpointSource) -> Outputs:
        metered.source = candidate
        return metered.send(next(trials))

    layouts = body_layouts(source.protocol, source.tensors, next(trials))
    for layout in layouts:
        source = replace(source, layout=layout)
        try:
            outputs = attempt(source)
            break
        except RowsRefused:
            if layout is layouts[-1]:
                raise
    for name in _other_outputs(source, outputs):
        for asks_for in _ways_to_ask(source.protocol, list(outputs.arrays), name):
            candidate = replace(source, asks_for=asks_for)
            with suppress(RowsRefused, RequestRejected):
                richer = attempt(candidate)
                if _richness(richer) > _richness(outputs):
                    source, outputs = candidate, richer
                    break
    metered.source = replace(source, class_columns=are_class_columns(outputs))


def _other_outputs(source: EndpointSource, given: Outputs) -> Iterator[str]:
    if source.protocol != "kserve-v1":  # which has no way to ask
        names = dict.fromkeys([*source.metadata.outputs[:MAX_OUTPUTS_TRIED], UNLISTED_OUTPUT])
        yield from (name for name in names if name not in given.arrays)


def _ways_to_ask(protocol: ServingProtocol, given: Sequence[str], name: str) -> list[Body]:
    """Return the requests for one more output: beside the others, then alone, as some give only one."""
    if protocol == "mlflow":
        return [{"params": {"predict_method": name}}]
    return [{"outputs": [{"name": each} for each in names]} for names in ([*given, name], [name])]


def _richness(outputs: Outputs) -> tuple[int, int]:
    """Count the columns of real numbers, then all columns."""
    arrays = outputs.arrays.values()
    return sum(a.shape[1] for a in arrays if a.dtype.kind == "f"), sum(a.shape[1] for a in arrays)
