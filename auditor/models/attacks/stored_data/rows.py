"""Find whole real rows among a file's constants, in any form that the graph computes from its inputs."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from auditor.models.attacks.stored_data.constants import Constant
from auditor.models.attacks.stored_data.matching import (
    ROWS_AT_ONCE,
    SAMPLE_ROWS,
    Mask,
    exact_matches,
    mean_and_std,
    new_index,
    new_sketch,
    power_sums,
    rescaled_matches,
)
from auditor.models.attacks.stored_data.views import View, descendants, distinct_forms, view_of
from auditor.models.data.features import Rows
from auditor.models.sources.encoders import InputEncoder
from auditor.models.sources.onnx.graph import Graph
from auditor.models.sources.protocol import Arrays
from auditor.stats.intervals import Floats

MAX_EXTRA_COLUMNS, MIN_WIDTH_FOR_EXTRAS = 2, 4
"""A table may hold an id, a label or a norm beside the features."""
COLUMNWISE = frozenset("Add BatchNormalization Clip Div Imputer Max Min Mul Scaler Sub Where".split())  # noqa: SIM905
"""A vector that these read holds means or bounds. A row that was filled in with the means would match it."""

MIN_LOOKALIKE_ROWS, MIN_ROWS_PER_COLUMN = 50, 2
MAX_MEAN_GAP, MAX_LOG_STD_RATIO = 0.2, 0.15
"""For the median column of a table that looks like real rows. Two samples of 100 rows stay well within."""


def find_stored_rows(
    graph: Graph, encoder: InputEncoder, tables: Sequence[Constant], rows: Rows, training: int
) -> dict[Constant, Mask]:
    """Return the tables that hold real rows, each with a mask of the rows that it holds.

    The first `training` rows are training rows, and the rest are holdout rows.
    """
    sample = rows[:SAMPLE_ROWS]
    forms = _fitting_forms(graph, encoder, tables, sample)
    found = _search(graph, tables, forms, lambda _rows: forms, sample, min(training, len(sample)))
    if len(rows) == len(sample):
        return found
    # What is computed from a table of rows costs rows times table, and adds nothing to the verdict.
    skip = {name for table in found for name in table.results}
    forms = {name: forms[name] for name in forms.keys() - descendants(graph, skip)}
    return _search(graph, tables, forms, view_of(graph, encoder, forms, skip), rows, training)


def find_lookalikes(
    graph: Graph, encoder: InputEncoder, tables: Sequence[Constant], rows: Rows
) -> Iterator[Constant]:
    """Yield the tables whose columns have the means and spreads of these rows, as weights rarely do.

    Without training rows, this is all that shows of a kernel model that keeps its rows in a matrix product.
    """
    for name, form in _fitting_forms(graph, encoder, tables, rows[:SAMPLE_ROWS]).items():
        mean, std = mean_and_std(power_sums(form))
        varying, least = std > 0, max(MIN_LOOKALIKE_ROWS, MIN_ROWS_PER_COLUMN * len(std))
        for table, layout in _all_layouts(tables, len(std)):
            if len(layout) >= least and varying.any() and name not in descendants(graph, table.results):
                own_mean, own_std = mean_and_std(power_sums(layout[:, varying]))
                gap, ratio = (own_mean - mean[varying]) / std[varying], own_std / std[varying]
                spread = np.median(np.abs(np.log(ratio.clip(1e-9))))
                if np.median(np.abs(gap)) < MAX_MEAN_GAP and spread < MAX_LOG_STD_RATIO:
                    yield table


def _fitting_forms(graph: Graph, encoder: InputEncoder, tables: Sequence[Constant], sample: Rows) -> Arrays:
    """Return the sample in each form that is as wide as some table."""
    skip = {name for table in tables if table.kept_rows for name in table.results}
    forms = distinct_forms(view_of(graph, encoder, None, skip)(sample))
    return {name: form for name, form in forms.items() if any(_all_layouts(tables, form.shape[1]))}


def _search(
    graph: Graph, tables: Sequence[Constant], forms: Arrays, view: View, rows: Rows, training: int
) -> dict[Constant, Mask]:
    sketches = {name: new_sketch(form) for name, form in forms.items()}
    projected: dict[str, list[Floats]] = {name: [] for name in forms}
    sums = {name: power_sums(form[:0]) for name, form in forms.items()}
    for start in range(0, len(rows) if forms else 0, ROWS_AT_ONCE):
        for name, form in view(rows[start : start + ROWS_AT_ONCE]).items():
            if form.shape[1] == forms[name].shape[1]:
                projected[name].append(sketches[name].project(form))
                sums[name] += power_sums(form[: max((training or len(rows)) - start, 0)])
    indexes = {
        name: new_index(sketches[name], forms[name], np.vstack(parts), training)
        for name, parts in projected.items()
        if sum(map(len, parts)) == len(rows)  # else no value of each row, though it looked so in the sample
    }
    found: dict[Constant, Mask] = {}
    heights = {training, len(rows) - training, len(rows)} - {0}
    for rescaled, (name, index) in product((False, True), indexes.items()):
        for table, layout in _all_layouts(tables, forms[name].shape[1], heights):
            so_far = np.sum(found.get(table, 0))
            if not rescaled:
                held = exact_matches(index, layout, known_to_hold_rows=bool(table.kept_rows))
            elif so_far < len(layout) / 2 and not table.unframed:
                held = rescaled_matches(index, layout, sums[name])
            else:
                continue
            # An embedding table equals its own output, and stores nobody by that.
            if held.sum() > so_far and name not in descendants(graph, table.results):
                found[table] = held
    return found


def _all_layouts(
    tables: Sequence[Constant], width: int, heights: Collection[int] = ()
) -> Iterator[tuple[Constant, NDArray[Any]]]:
    return ((table, layout) for table in tables for layout in _layouts(table, width, heights))


def _layouts(table: Constant, width: int, heights: Collection[int]) -> Iterator[NDArray[Any]]:
    """Yield the ways to read a constant as rows of this width. Plain bytes may hold columns of `heights`."""
    values = table.values
    if table.kept_rows:
        yield from [values] if values.shape[1] == width else []
        return
    if width < 2 or (values.size < 2 * width and table.readers and table.readers <= COLUMNWISE):
        return
    if table.unframed:
        steps = (step for step in (1, *heights) if step * (width - 1) < len(values))
        yield from (sliding_window_view(values, step * (width - 1) + 1)[:, ::step] for step in steps)
        return
    if values.ndim < 2:
        if values.size % width == 0:
            yield from (values.reshape(-1, width), values.reshape(width, -1).T)
        return
    shapes = dict.fromkeys([(values.size // values.shape[-1], -1), (len(values), -1)])
    for matrix in (side for shape in shapes for side in (values.reshape(shape), values.reshape(shape).T)):
        extra = matrix.shape[1] - width
        if 0 <= extra <= (MAX_EXTRA_COLUMNS if width >= MIN_WIDTH_FOR_EXTRAS else 0):
            yield from (matrix[:, first : first + width] for first in range(extra + 1))
