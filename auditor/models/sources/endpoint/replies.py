"""From a server's JSON reply to arrays with one line for each row."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.core.errors import Problem
from auditor.models.remote.target import ServingProtocol
from auditor.models.sources.endpoint.access import endpoint_error
from auditor.models.sources.endpoint.client import RequestRejected
from auditor.models.sources.protocol import Outputs

MALFORMED = (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError)
"""What reading JSON of an unexpected shape raises."""
MAX_TEXT_LENGTH = 100
"""Names and labels reach the report. Longer text is a message, which must not."""
MAX_SUM_SLACK = 0.15
"""Three probabilities that were each rounded to one decimal add up to 1 within this."""


def read_reply(protocol: ServingProtocol, reply: Any, rows: int) -> Outputs:
    """Return the outputs in a reply to a request of so many rows."""
    try:
        if protocol == "kserve-v2":
            arrays = {short_text(each["name"]): _v2_array(each, rows) for each in reply["outputs"]}
            outputs = Outputs(arrays, version=version_text(reply.get("model_version")))
        else:  # MLflow 1 answers with a bare list
            outputs = Outputs(_predictions(reply if isinstance(reply, list) else reply["predictions"], rows))
        if outputs.arrays:
            return outputs
    except MALFORMED:
        pass
    cause = f"the endpoint's reply is malformed: it is not what {protocol} specifies"
    raise RequestRejected(Problem(cause, key=("model",)))


def are_class_columns(outputs: Outputs) -> bool:
    """Tell whether the outputs are one probability for each class, as from a DataFrame of them."""
    arrays = list(outputs.arrays.values())
    columns = len(arrays) > 1 and all(array.dtype.kind == "f" and array.shape[1] == 1 for array in arrays)
    return columns and np.allclose(sum(arrays), 1, atol=MAX_SUM_SLACK)


def short_text(text: str) -> str:
    """Return a name or label from a reply. Raise ValueError for anything that is too long to be one."""
    if len(text) > MAX_TEXT_LENGTH or not text.isprintable():
        raise ValueError
    return text


def version_text(version: object) -> str | None:
    """Return a model's version, if it looks like one."""
    return str(version) if version is not None and re.fullmatch(r"[\w.:+-]{1,64}", str(version)) else None


def _v2_array(output: Any, rows: int) -> NDArray[Any]:
    data = np.array(output["data"], float if output["datatype"].startswith("FP") else None)
    # One value for each row may come in any shape.
    return _array(data.ravel() if data.size == rows else data.reshape(output["shape"]), rows)


def _predictions(predictions: Any, rows: int) -> dict[str, NDArray[Any]]:
    """Read a list of answers, a list of records, or a record of lists."""
    if isinstance(predictions, list) and predictions and isinstance(predictions[0], dict):
        predictions = {name: [record[name] for record in predictions] for name in predictions[0]}
    named = predictions if isinstance(predictions, dict) else {"predictions": predictions}
    return {short_text(name): _array(np.array(_without_maps(own)), rows) for name, own in named.items()}


def _without_maps(values: Any) -> Any:
    """Turn maps from class to probability, as ONNX's ZipMap makes them, into lists."""
    if values and isinstance(values[0], dict):
        return [[row[name] for name in values[0]] for row in values]
    return values


def _array(array: NDArray[Any], rows: int) -> NDArray[Any]:
    if rows == 1 and array.ndim == 1 and array.size:  # a model without a batch axis
        array = array[None]
    if len(array) != rows:
        raise endpoint_error(f"the endpoint's reply has {len(array):,} rows of answers for {rows:,} sent")
    if array.dtype.kind == "U":
        for text in np.unique(array):
            short_text(text)
        return array.astype(object).reshape(rows, -1)
    if not array.size:
        raise ValueError
    return (array.astype(float) if array.dtype.kind == "O" else array).reshape(rows, -1)  # null is NaN
