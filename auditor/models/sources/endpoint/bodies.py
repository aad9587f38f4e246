"""The ways in which each protocol lays out rows in a request."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.models.remote.target import ServingProtocol
from auditor.models.sources.endpoint.metadata import DATATYPES
from auditor.models.sources.protocol import Arrays, Tensor

Body = dict[str, Any]
BodyLayout = Callable[[Arrays], Body]

MATRIX = Tensor("input-0", np.dtype(float), (None, None))
"""The one input of a model whose server declares none."""


def body_layouts(protocol: ServingProtocol, tensors: Sequence[Tensor], example: Arrays) -> list[BodyLayout]:
    """Return the layouts to try, likeliest first. Without `tensors`, the feeds are raw features by name."""
    numbers = all(_datatype(array) != "BYTES" for array in example.values())
    if protocol == "kserve-v1":
        return [partial(_tensor_instances, tensors)] if tensors else [_list_instances, _named_instances]
    if protocol == "mlflow":
        return [_mlflow_matrix] if tensors else [_mlflow_frame, *[_mlflow_matrix] * numbers]
    if tensors:
        return [partial(_v2_tensors, tensors), *[_v2_frame] * all(each.width == 1 for each in tensors)]
    return [_v2_frame, *[_v2_matrix] * numbers]


def _v2_tensors(tensors: Sequence[Tensor], feeds: Arrays) -> Body:
    return {"inputs": [_v2_input(each.name, each.shaped(feeds[each.name])) for each in tensors]}


def _v2_frame(feeds: Arrays) -> Body:
    """Return one input for each column, which MLServer and KServe make a DataFrame."""
    inputs = [_v2_input(name, column[:, 0]) for name, column in feeds.items()]
    texts = {"parameters": {"content_type": "str"}}
    inputs = [each | texts if each["datatype"] == "BYTES" else each for each in inputs]
    return {"inputs": inputs, "parameters": {"content_type": "pd"}}


def _v2_matrix(feeds: Arrays) -> Body:
    return {"inputs": [_v2_input(MATRIX.name, _table(feeds).astype(float))]}


def _v2_input(name: str, array: NDArray[Any]) -> Body:
    return {"name": name, "shape": array.shape, "datatype": _datatype(array), "data": _lists(array.ravel())}


def _tensor_instances(tensors: Sequence[Tensor], feeds: Arrays) -> Body:
    # TensorFlow Serving takes a missing number as a bare NaN.
    rows = {each.name: each.shaped(feeds[each.name]).tolist() for each in tensors}
    if len(tensors) == 1:
        return {"instances": rows[tensors[0].name]}
    return {"instances": [dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)]}


def _list_instances(feeds: Arrays) -> Body:
    return {"instances": _lists(_table(feeds))}


def _named_instances(feeds: Arrays) -> Body:
    return {"instances": [dict(zip(feeds, row, strict=True)) for row in _lists(_table(feeds))]}


def _mlflow_frame(feeds: Arrays) -> Body:
    return {"dataframe_split": {"columns": list(feeds), "data": _lists(_table(feeds))}}


def _mlflow_matrix(feeds: Arrays) -> Body:
    return {"inputs": _lists(_table(feeds))}


def _table(feeds: Arrays) -> NDArray[Any]:
    return np.hstack(list(feeds.values()))


def _lists(array: NDArray[Any]) -> Any:
    """Return nested lists, with null for a missing value."""
    return np.where(pd.isna(array), np.array(None), array).tolist()


def _datatype(array: NDArray[Any]) -> str:
    """Return Open Inference's name for the elements. Raw categories may be text, numbers or booleans."""
    if array.dtype.kind != "O":
        return next(name for name, dtype in DATATYPES.items() if dtype == array.dtype)
    if any(isinstance(value, str) for value in array.flat):
        return "BYTES"
    return {"integer": "INT64", "boolean": "BOOL"}.get(
        pd.api.types.infer_dtype(array.ravel(), skipna=False), "FP64"
    )
