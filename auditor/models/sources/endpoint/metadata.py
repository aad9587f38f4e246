"""What a server says of its model: Open Inference metadata, or a TensorFlow Serving signature."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from auditor.models.remote.target import URL_ENDINGS, ServingProtocol
from auditor.models.sources.endpoint.client import HttpClient, RequestRejected
from auditor.models.sources.endpoint.replies import MALFORMED, short_text, version_text
from auditor.models.sources.protocol import RowsRefused, Tensor

DATATYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    "BYTES": np.dtype(object),
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{
        f"{kind}{bits}": np.dtype(f"{kind.lower()}{bits}")
        for kind in ("INT", "UINT")
        for bits in (8, 16, 32, 64)
    },
}
"""Open Inference's names for element types."""
_TENSORFLOW_TYPES = {"FLOAT": "FP32", "DOUBLE": "FP64", "HALF": "FP16", "STRING": "BYTES"}


@dataclass(frozen=True)
class ServerMetadata:
    """Empty where the server publishes none."""

    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[str, ...] = ()
    version: str | None = None
    max_batch: int | None = None


def read_metadata(client: HttpClient, protocol: ServingProtocol) -> ServerMetadata:
    """Ask the server about its model. Many have no such route, or allow a client nothing but queries."""
    path, found = client.url.path or "", ServerMetadata()
    base = path.removesuffix(URL_ENDINGS[protocol])
    with suppress(RequestRejected, RowsRefused, *MALFORMED):
        if base != path and protocol == "kserve-v1":
            found = _tensorflow(client.get(f"{base}/metadata"))
        elif base != path and protocol == "kserve-v2":
            found = _open_inference(client.get(base))
            if found.inputs:  # Triton refuses larger batches than its configuration says
                found = replace(found, max_batch=max(int(client.get(f"{base}/config")["max_batch_size"]), 0))
    # A fixed vector is one row of a model that has no batch axis.
    one_row = any(each.shape[:1] == (1,) or (len(each.shape) == 1 and each.shape[0]) for each in found.inputs)
    return replace(found, max_batch=1) if one_row else found


def _open_inference(reply: Any) -> ServerMetadata:
    inputs = (_tensor(each["name"], each["datatype"], each["shape"]) for each in reply.get("inputs") or ())
    return ServerMetadata(
        tuple(inputs), tuple(short_text(each["name"]) for each in reply.get("outputs") or ())
    )


def _tensorflow(reply: Any) -> ServerMetadata:
    signature, inputs = reply["metadata"]["signature_def"]["signature_def"]["serving_default"], []
    for name, each in sorted(signature["inputs"].items()):
        element, shape = each["dtype"].removeprefix("DT_"), [d["size"] for d in each["tensor_shape"]["dim"]]
        inputs.append(_tensor(name, _TENSORFLOW_TYPES.get(element, element), shape))
    return ServerMetadata(tuple(inputs), version=version_text(reply.get("model_spec", {}).get("version")))


def _tensor(name: str, datatype: str, shape: list[Any]) -> Tensor:
    return Tensor(short_text(name), DATATYPES[datatype], tuple(int(n) if int(n) > 0 else None for n in shape))
