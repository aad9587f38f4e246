"""From raw rows to the inputs that a model takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem, Problems
from auditor.models.data.features import Feature, Rows
from auditor.models.data.rows import Vocabulary, as_numbers, look_up
from auditor.models.sources.protocol import Arrays, RowsRefused, concatenate
from auditor.models.sources.wiring import Wire
from auditor.tables.sheets import Sheet, positions, spelling

Matrix = NDArray[np.float64]
"""The columns that the model takes, side by side. A column of text holds the index of its category."""
CHUNK_ROWS = 10_000
"""Rows that are encoded at once. Encoding makes several copies of them in double precision."""


@dataclass(frozen=True)
class InputColumn:
    """One column of the model's input, and the feature that fills it."""

    feature: str
    tensor: str
    numeric: bool
    """It holds a quantity, and not a category's code or indicator."""
    positional: bool = False
    """Only its place among the columns of its tensor says which feature it is."""
    center: float = 0
    scale: float = 1


@dataclass(frozen=True)
class InputEncoder:
    """Encodes rows in two steps, so that the input checks can perturb the matrix in between."""

    columns: tuple[InputColumn, ...]
    to_matrix: Callable[[Rows], Matrix]
    """Scales, codes and orders the features."""
    to_feeds: Callable[[Matrix], Arrays]
    """Splits the matrix into the model's inputs, each in its own type."""

    def __call__(self, rows: Rows) -> Arrays:
        """Return the model's inputs for raw rows."""
        starts = range(0, max(len(rows), 1), CHUNK_ROWS)
        return concatenate([self.to_feeds(self.to_matrix(rows[at : at + CHUNK_ROWS])) for at in starts])


def tensor_encoder(
    wires: Sequence[Wire], features: Sequence[Feature], vocabulary: Vocabulary, known: Sequence[str] = ()
) -> InputEncoder:
    """Return the encoder for a model that takes tensors. `known` is the text that its own encoders know."""
    places = {feature.name: place for place, feature in enumerate(features)}
    encoders, problems = [], Problems()
    for each in wires:
        place = places[each.input.feature]
        with problems.gather():
            encoders.append((place, _feature_encoder(each, features[place], vocabulary)))
    problems.raise_any()
    columns = tuple(_column(each, vocabulary) for each in wires for _ in range(each.input.width))
    spans = {w.tensor: [at for at, c in enumerate(columns) if c.tensor == w.tensor.name] for w in wires}
    spellings = {name: _in_known_spelling(categories, known) for name, categories in vocabulary.items()}

    def to_matrix(rows: Rows) -> Matrix:
        return np.column_stack([encode(rows[:, place]) for place, encode in encoders])

    def to_feeds(matrix: Matrix) -> Arrays:
        arrays = {}
        for tensor, span in spans.items():
            if tensor.dtype.kind == "O":
                texts = [look_up(spellings[columns[at].feature], matrix[:, at]) for at in span]
                arrays[tensor.name] = np.column_stack(texts)
            elif tensor.dtype.kind == "f":
                limit = np.finfo(tensor.dtype).max
                arrays[tensor.name] = matrix[:, span].clip(-limit, limit).astype(tensor.dtype)
            elif np.isnan(matrix[:, span]).any():
                raise RowsRefused(f"the input '{tensor.name}' takes no missing value")
            else:
                arrays[tensor.name] = matrix[:, span].round().astype(np.int64).astype(tensor.dtype)
        return arrays

    return InputEncoder(columns, to_matrix, to_feeds)


def raw_encoder(
    features: Sequence[Feature], vocabulary: Vocabulary, sheets: Sequence[Sheet], *, ordered: bool = False
) -> InputEncoder:
    """Return the encoder for a model that takes raw features by name, or perhaps by place if `ordered`."""
    tables = {name: _in_given_type(name, categories, sheets) for name, categories in vocabulary.items()}
    names = [feature.name for feature in features]

    def fed(feature: Feature, values: Matrix) -> NDArray[Any]:
        if feature.name in tables:
            return look_up(tables[feature.name], values)
        if feature.integer:  # as objects, which stay integers beside a gap or a column of fractions
            return np.array([round(each) if np.isfinite(each) else each for each in values.tolist()], object)
        return values

    def to_feeds(rows: Rows) -> Arrays:
        return {each.name: fed(each, values)[:, None] for each, values in zip(features, rows.T, strict=True)}

    columns = tuple(
        InputColumn(name, "", name not in vocabulary, ordered and name not in vocabulary) for name in names
    )
    return InputEncoder(columns, lambda rows: rows, to_feeds)


def _column(wire: Wire, vocabulary: Vocabulary) -> InputColumn:
    entry, tensor = wire.input, wire.tensor
    positional = tensor.dtype.kind != "O" and not tensor.keys and tensor.width != 1
    numeric = entry.feature not in vocabulary
    return InputColumn(entry.feature, tensor.name, numeric, positional, entry.center, entry.scale)


def _feature_encoder(wire: Wire, feature: Feature, vocabulary: Vocabulary) -> Callable[[Matrix], Matrix]:
    """Return the function that turns one feature's raw values into its columns of the matrix."""
    entry, categories = wire.input, vocabulary.get(feature.name, ())
    if wire.tensor.dtype.kind == "O":
        if entry.one_hot or entry.codes:
            cause = f"the model takes '{feature.name}' as text; remove its `one_hot` or `codes`"
            raise InputError(Problem(cause, key=("inputs",)))
        return lambda values: values
    with_missing = [*categories, "nan"]  # training code calls a missing category 'nan'
    if entry.one_hot:
        table = (positions(with_missing, entry.one_hot)[:, None] == np.arange(entry.width)).astype(float)
    elif entry.codes:
        table = np.array([*entry.codes.values(), np.nan])[positions(with_missing, list(entry.codes))]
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


def _in_known_spelling(categories: Sequence[str], known: Sequence[str]) -> NDArray[Any]:
    """Spell categories as the model does: an encoder that was fitted on ' Male' silently ignores 'Male'."""
    places = positions(categories, known)
    spelt = [known[at] if at >= 0 else category for category, at in zip(categories, places, strict=True)]
    return np.array([*spelt, next((name for name in ("", "nan", "None") if name in known), "")], dtype=object)


def _in_given_type(name: str, categories: Sequence[str], sheets: Sequence[Sheet]) -> NDArray[Any]:
    """Return categories in the type that the user's DataFrames give them, or that `read_csv` would."""
    values: list[object] = list(categories)
    frames = [sheet for sheet in sheets if not sheet.delimiter and sheet.has(name)]
    if not any(pd.api.types.is_string_dtype(sheet.column(name).dropna().astype(object)) for sheet in frames):
        numbers = as_numbers(categories)
        if set(map(spelling, categories)) <= {"true", "false"}:
            values = numbers.astype(bool).tolist()
        elif not np.isnan(numbers).any():
            values = [int(number) if number.is_integer() else number for number in numbers.tolist()]
    return np.array([*values, np.nan], dtype=object)
