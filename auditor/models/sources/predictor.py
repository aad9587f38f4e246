"""From raw rows to a model's raw outputs, for an ONNX graph or a Python function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem, Problems
from auditor.models.data.features import Feature, Rows, Statistics
from auditor.models.data.rows import Vocabulary, as_numbers, look_up
from auditor.models.sources.onnx.graph import Graph
from auditor.models.sources.onnx.runtime import Arrays, Refused, Session
from auditor.models.sources.onnx.wiring import Wire
from auditor.models.target import Predict
from auditor.tables.sheets import Sheet, positions, spelling

Matrix = NDArray[np.float64]
"""The columns that the model takes, side by side. A column of text holds the index of its category."""


@dataclass(frozen=True)
class Column:
    feature: str
    tensor: str
    measured: bool
    """It holds a number as such, and no category."""
    positional: bool = False
    """Only its place among the columns of its tensor says which feature it is."""
    center: float = 0
    scale: float = 1


@dataclass(frozen=True, kw_only=True)
class Predictor:
    columns: tuple[Column, ...]
    encode: Callable[[Rows], Matrix]
    feeds: Callable[[Matrix], Arrays]
    run: Callable[[Arrays], Arrays]
    operators: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What computes each output."""
    class_lists: Sequence[tuple[str, ...]] = ()

    def __call__(self, rows: Rows) -> Arrays:
        return self.outputs(self.encode(rows))

    def outputs(self, matrix: Matrix) -> Arrays:
        return self.run(self.feeds(matrix))


def onnx_predictor(
    graph: Graph, session: Session, wires: Sequence[Wire], statistics: Statistics, vocabulary: Vocabulary
) -> Predictor:
    places = {feature.name: place for place, feature in enumerate(statistics.features)}
    encoders, problems = [], Problems()
    for each in wires:
        with problems.gather():
            encoders.append(_encoder(each, statistics.features[places[each.input.feature]], vocabulary))
    problems.raise_any()
    columns = tuple(_column(each, vocabulary) for each in wires for _ in range(each.input.width))
    spans = {t: [at for at, column in enumerate(columns) if column.tensor == t.name] for t in graph.inputs}
    spellings = {name: _spelt_for(graph, categories) for name, categories in vocabulary.items()}

    def encode(rows: Rows) -> Matrix:
        parts = [
            encoder(rows[:, places[w.input.feature]]) for w, encoder in zip(wires, encoders, strict=True)
        ]
        return np.column_stack(parts)

    def feeds(matrix: Matrix) -> Arrays:
        arrays = {}
        for tensor, span in spans.items():
            if tensor.dtype.kind == "O":
                arrays[tensor.name] = np.column_stack(
                    [look_up(spellings[columns[c].feature], matrix[:, c]) for c in span]
                )
            elif tensor.dtype.kind == "f":
                limit = np.finfo(tensor.dtype).max
                arrays[tensor.name] = matrix[:, span].clip(-limit, limit).astype(tensor.dtype)
            elif np.isnan(matrix[:, span]).any():
                raise Refused(Problem(f"the input '{tensor.name}' takes no missing value", graph.files[0]))
            else:
                arrays[tensor.name] = matrix[:, span].round().astype(np.int64).astype(tensor.dtype)
        return arrays

    operators = {name: graph.operators(name) for name in graph.outputs}
    return Predictor(
        columns=columns,
        encode=encode,
        feeds=feeds,
        run=session.run,
        operators=operators,
        class_lists=graph.class_lists,
    )


def _column(wire: Wire, vocabulary: Vocabulary) -> Column:
    entry, tensor = wire.input, wire.tensor
    positional = tensor.dtype.kind != "O" and not tensor.keys and tensor.width != 1
    return Column(
        entry.feature, tensor.name, entry.feature not in vocabulary, positional, entry.center, entry.scale
    )


def _encoder(wire: Wire, feature: Feature, vocabulary: Vocabulary) -> Callable[[Matrix], Matrix]:
    entry, categories = wire.input, vocabulary.get(feature.name, ())
    if wire.tensor.dtype.kind == "O":
        if entry.one_hot or entry.codes:
            raise InputError(
                Problem(f"the model takes '{feature.name}' as text, not encoded", key=("inputs",))
            )
        return lambda values: values
    if entry.one_hot:
        # Training code calls a missing category 'nan', where it gives it a column.
        table = (positions([*categories, "nan"], entry.one_hot)[:, None] == np.arange(entry.width)).astype(
            float
        )
    elif entry.codes:
        table = np.array([*entry.codes.values(), np.nan])[positions([*categories, "nan"], list(entry.codes))]
    else:
        table = np.append(as_numbers(categories), np.nan)
    if np.isnan(table[: len(feature.categories)]).any() and not entry.codes:
        cause = f"'{feature.name}' is text, but the model takes numbers; encode it under `inputs`"
        raise InputError(Problem(cause, key=("statistics",)))

    def encode(values: Matrix) -> Matrix:
        numbers = look_up(table, values) if categories else values
        if entry.missing is not None:
            numbers = np.where(np.isnan(numbers), entry.missing, numbers)
        return (numbers - entry.center) / entry.scale

    return encode


def _spelt_for(graph: Graph, categories: Sequence[str]) -> NDArray[Any]:
    """An encoder that was fitted on ' Male' silently ignores 'Male'."""
    known = graph.categories
    spelt = [
        known[at] if at >= 0 else c for c, at in zip(categories, positions(categories, known), strict=True)
    ]
    return np.array([*spelt, next((name for name in ("", "nan", "None") if name in known), "")], dtype=object)


def function_predictor(
    predict: Predict, statistics: Statistics, vocabulary: Vocabulary, sheets: Sequence[Sheet]
) -> Predictor:
    tables = {name: _as_given(name, categories, sheets) for name, categories in vocabulary.items()}
    names = [feature.name for feature in statistics.features]
    class_lists: list[tuple[str, ...]] = []

    def feeds(rows: Rows) -> Arrays:
        return {n: look_up(tables[n], v) if n in tables else v for n, v in zip(names, rows.T, strict=True)}

    def run(columns: Arrays) -> Arrays:
        frame = pd.DataFrame(dict(columns)).infer_objects()
        try:
            answer = predict(frame)
            table = pd.DataFrame(answer if isinstance(answer, pd.DataFrame | list) else np.atleast_1d(answer))
        except Exception as error:  # the user's own code
            raise Refused(
                Problem(f"the function raised {type(error).__name__}: {error}", key=("model",))
            ) from error
        if len(table) != len(frame) or table.empty:
            raise InputError(Problem("the function must return one answer for each row", key=("model",)))
        class_lists[:] = [tuple(map(str, table.columns))] if table.shape[1] > 1 else []
        return {"answer": table.infer_objects().to_numpy()}

    columns = tuple(Column(name, name, name not in vocabulary) for name in names)
    return Predictor(columns=columns, encode=lambda rows: rows, feeds=feeds, run=run, class_lists=class_lists)


def _as_given(name: str, categories: Sequence[str], sheets: Sequence[Sheet]) -> NDArray[Any]:
    """Categories in the type that the user's DataFrames give them, or that `read_csv` would."""
    values: list[object] = list(categories)
    frames = [sheet for sheet in sheets if not sheet.delimiter and sheet.has(name)]
    if not any(pd.api.types.is_string_dtype(sheet.column(name).dropna().astype(object)) for sheet in frames):
        numbers = as_numbers(categories)
        if set(map(spelling, categories)) <= {"true", "false"}:
            values = numbers.astype(bool).tolist()
        elif not np.isnan(numbers).any():
            values = [int(number) if number.is_integer() else number for number in numbers.tolist()]
    return np.array([*values, np.nan], dtype=object)
