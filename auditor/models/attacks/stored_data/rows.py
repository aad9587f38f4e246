"""Find real rows among a file's constants.

Rows and constants are reduced to a few random projections, which keep distances (Johnson and Lindenstrauss),
and matched in a k-d tree. The cost grows about linearly with the rows and with the file.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import bdtrc, pdtrc

from auditor.models.attacks.stored_data.constants import Constant
from auditor.models.attacks.stored_data.views import View, descendants, distinct_forms, view_of
from auditor.models.data.features import Rows
from auditor.models.sources.encoders import InputEncoder
from auditor.models.sources.onnx.graph import Graph
from auditor.models.sources.protocol import Arrays
from auditor.stats.intervals import Floats

TOLERANCE = 1e-3
"""In standard deviations of a column. It covers single precision through a scaler and a PCA."""
HALF_PRECISION_TOLERANCE = 1e-2
PROJECTIONS = 8
SAMPLE_ROWS = 512
"""They give each form's scale, and how common each value is."""
ROWS_AT_ONCE = 8192
MAX_EXTRA_COLUMNS, MIN_WIDTH_FOR_EXTRAS = 2, 4
"""A table may hold an id, a label or a norm beside the features."""
SIGNIFICANCE = 1e-3
"""Matches that chance would give more often than this are no finding."""
MAX_TWINS = 10
"""A row that more real rows share is a common pattern, and its match is no evidence by itself."""
MAX_WEIGHED_MATCHES = 256
MISSING = 3.21
"""Where a missing value is put, in standard deviations. Any place that rows rarely hit would do."""
COLUMNWISE = {
    "Add",
    "BatchNormalization",
    "Clip",
    "Div",
    "Imputer",
    "Max",
    "Min",
    "Mul",
    "Scaler",
    "Sub",
    "Where",
}
"""A vector that these read holds means or bounds. A row that was filled in with the means would match it."""


@dataclass(frozen=True)
class _Sketch:
    """Projects one form of the rows, on the scale of its columns."""

    center: Floats
    scale: Floats
    directions: Floats

    def standardise(self, values: NDArray[Any]) -> Floats:
        scaled: Floats = np.nan_to_num((values - self.center) / self.scale, nan=MISSING)
        return scaled.clip(-1e9, 1e9)

    def __call__(self, values: NDArray[Any]) -> Floats:
        blocks = range(0, len(values), ROWS_AT_ONCE)
        return np.vstack(
            [self.standardise(values[at : at + ROWS_AT_ONCE]) @ self.directions for at in blocks]
        )


@dataclass(frozen=True)
class _Index:
    """The distinct real rows in one form."""

    sketch: _Sketch
    sample: Floats
    tree: KDTree
    pattern: NDArray[np.intp]
    """For each real row, the distinct row that it equals."""
    counts: NDArray[np.intp]
    """Training and holdout rows, by distinct row."""


def find_stored_rows(
    graph: Graph, encoder: InputEncoder, constants: Sequence[Constant], rows: Rows, training: int
) -> dict[Constant, NDArray[np.bool_]]:
    """Return the constants that hold real rows, each with a mask of the rows that it holds.

    The first `training` rows are training rows, and the rest are holdout rows.
    """
    tables = [constant for constant in constants if not constant.is_text and constant.values.size > 1]
    # What is computed from a table of rows costs rows times table, and adds nothing to the verdict.
    skip = {name for table in tables if table.rows_by_nature for name in table.results}
    sample = rows[:SAMPLE_ROWS]
    forms = distinct_forms(view_of(graph, encoder, None, skip)(sample))
    forms = {
        name: form
        for name, form in forms.items()
        if any(next(_layouts(table, form.shape[1]), None) is not None for table in tables)
    }
    found = _search(graph, tables, forms, lambda _rows: forms, sample, min(training, len(sample)))
    if len(rows) == len(sample):
        return found
    skip.update(name for table in found for name in table.results)
    forms = {name: forms[name] for name in forms.keys() - descendants(graph, skip)}
    return _search(graph, tables, forms, view_of(graph, encoder, forms, skip), rows, training)


def _search(
    graph: Graph, tables: Sequence[Constant], forms: Arrays, view: View, rows: Rows, training: int
) -> dict[Constant, NDArray[np.bool_]]:
    sketches = {name: _new_sketch(form) for name, form in forms.items()}
    projected: dict[str, list[Floats]] = {name: [] for name in forms}
    for start in range(0, len(rows) if forms else 0, ROWS_AT_ONCE):
        for name, form in view(rows[start : start + ROWS_AT_ONCE]).items():
            if form.shape[1] == forms[name].shape[1]:
                projected[name].append(sketches[name](form))
    found: dict[Constant, NDArray[np.bool_]] = {}
    for name, parts in projected.items():
        if sum(map(len, parts)) < len(rows):  # not a value of each row, though it looked so in the sample
            continue
        index = _new_index(sketches[name], forms[name], np.vstack(parts), training)
        for table in tables:
            for layout in _layouts(table, forms[name].shape[1]):
                held = _held_rows(index, table, layout)
                # An embedding table equals its own output, and stores nobody by that.
                if held.sum() > np.sum(found.get(table, 0)) and name not in descendants(graph, table.results):
                    found[table] = held
    return found


def _layouts(table: Constant, width: int) -> Iterator[NDArray[Any]]:
    """Yield the ways to read a constant as rows of this width."""
    values = table.values
    if table.rows_by_nature:
        yield from [values] if values.shape[1] == width else []
        return
    if width < 2 or (values.size < 2 * width and table.readers and table.readers <= COLUMNWISE):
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


def _new_sketch(sample: NDArray[Any]) -> _Sketch:
    known = np.ma.masked_invalid(sample.astype(float))
    center, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    scale = spread + 0.01 * np.abs(center)  # rounding errors grow with the values, not with their spread
    directions = np.random.default_rng(0).normal(size=(len(center), PROJECTIONS))
    return _Sketch(center, np.where(scale > 0, scale, 1), directions / directions.size**0.5)


def _new_index(sketch: _Sketch, sample: NDArray[Any], projected: Floats, training: int) -> _Index:
    keys = projected[:, 0].round(7) + 1j * projected[:, 1].round(7)
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.array([np.bincount(part, minlength=len(first)) for part in np.split(pattern, [training])])
    tree = KDTree(projected[first], balanced_tree=False)
    return _Index(sketch, sketch.standardise(sample), tree, pattern, counts)


def _held_rows(index: _Index, table: Constant, layout: NDArray[Any]) -> NDArray[np.bool_]:
    """Return which real rows the layout holds. Of equal rows, it holds as many as it has copies."""
    tolerance = HALF_PRECISION_TOLERANCE if layout.dtype == np.float16 else TOLERANCE
    distance, nearest = index.tree.query(index.sketch(layout), distance_upper_bound=tolerance)
    matched = np.flatnonzero(np.isfinite(distance))
    patterns, first, copies = np.unique(nearest[matched], return_index=True, return_counts=True)
    held = np.zeros(len(index.pattern), bool)
    if matched.size and (
        table.rows_by_nature
        or _favours_training(index, patterns)
        or _beyond_chance(index, layout[matched[first]], patterns, len(layout), tolerance)
    ):
        order = np.argsort(index.pattern, kind="stable")
        starts = np.searchsorted(index.pattern[order], index.pattern[order])
        wanted = np.bincount(patterns, copies, index.counts.shape[1])
        held[order] = np.arange(len(order)) - starts < wanted[index.pattern[order]]
    return held


def _favours_training(index: _Index, patterns: NDArray[np.intp]) -> bool:
    """Tell whether rows of the training file alone match more often than those of the holdout alone."""
    exclusive = (index.counts > 0) & (index.counts[::-1] == 0)
    members, others = exclusive[:, patterns].sum(axis=1)
    share = exclusive[0].sum() / max(exclusive.sum(), 1)
    return bool(members and bdtrc(members - 1, members + others, share) < SIGNIFICANCE)


def _beyond_chance(
    index: _Index, stored: NDArray[Any], patterns: NDArray[np.intp], tried: int, tolerance: float
) -> bool:
    """Tell whether the matched rows are too unusual for a coincidence. One row of real numbers is enough.

    A row's chance is the number of real rows, times the share of them that agrees in each column. The k-th
    least of these chances bounds a Poisson count of k matches among the `tried` rows.
    """
    chances = []
    for row in stored[index.counts[:, patterns].sum(axis=0) <= MAX_TWINS][:MAX_WEIGHED_MATCHES]:
        if len(np.unique(row)) > (2 if len(row) > 2 else 1):  # masks and identity matrices match sparse rows
            agreeing = (np.abs(index.sample - index.sketch.standardise(row)) < tolerance).sum(axis=0)
            chances.append(len(index.pattern) * np.prod(np.maximum(agreeing, 1) / len(index.sample)))
    return bool((pdtrc(np.arange(len(chances)), tried * np.sort(chances)) < SIGNIFICANCE).any())
