"""Holdout and training rows: those that the model can answer, with their labels, in a fixed order."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.core.errors import InputError, Problem, Problems
from auditor.models.data.encoding import figures
from auditor.models.data.features import Feature, Rows
from auditor.models.model import Examples
from auditor.models.sources.protocol import RowsRefused
from auditor.tables.sheets import Sheet

MAX_LEFT_OUT = 0.2
"""Leaving out a larger share of the rows would bias what is measured on the rest."""
OVERLAP = 0.02
"""Sharing more of their rows than this, beyond natural duplicates, spoils both files."""


def check_columns(rows: Rows, features: Sequence[Feature], sheet: Sheet, name: str) -> list[str]:
    """Return warnings about columns that do not look like the published ones; raise if one is unrelated."""
    warnings, problems = [], Problems()
    for feature, values in zip(features, rows.T, strict=True):
        unpublished = values >= (len(feature.categories) or np.inf)
        if unpublished.mean() > 0.9:
            listed = ", ".join(feature.categories[:5])
            cause = f"column '{feature.name}' hardly ever holds a category of the statistics ({listed})"
            with problems.gather():
                raise sheet.error(cause, int(unpublished.argmax()))
        elif unpublished.mean() > 0.01:
            warnings.append(
                f"In {unpublished.sum():,} {name} rows, '{feature.name}' has an unpublished category."
            )
        elif np.isnan(values).all():
            warnings.append(f"'{feature.name}' is empty in every {name} row.")
    problems.raise_any()
    return warnings


def unanswerable(
    rows: Rows, features: Sequence[Feature], usual: Rows, ask: Callable[[Rows], object]
) -> NDArray[np.bool_]:
    """Mark the cells whose missing value or unpublished category makes the model fail or return NaN."""
    refused = np.zeros(rows.shape, bool)
    for column, feature in enumerate(features):
        values = np.nan_to_num(rows[:, column], nan=np.inf)
        for odd in np.unique(values[values >= (len(feature.categories) or np.inf)]):
            trial = usual.copy()
            trial[:, column] = odd if np.isfinite(odd) else np.nan
            try:
                ask(trial)
            except RowsRefused:
                refused[:, column] |= values == odd
    return refused


def mended(
    rows: Rows, refused: NDArray[np.bool_], features: Sequence[Feature], name: str
) -> tuple[Rows, NDArray[np.bool_], str | None]:
    """Handle rows with refused cells: leave them out if they are few, and else impute typical values.

    Returns the rows, a mask of those to keep, and a sentence for the report.
    """
    affected = np.asarray(refused.any(axis=1))
    if not affected.any():
        return rows, ~affected, None
    typical = [float(np.argmax(f.shares)) if f.categories else figures(f).mean for f in features]
    columns = ", ".join(f.name for f, hit in zip(features, refused.sum(axis=0), strict=True) if hit)
    cause = f"{affected.sum():,} {name} rows have a gap or a category that the model refuses ({columns})"
    if affected.mean() <= MAX_LEFT_OUT:
        return rows, ~affected, f"{cause}, and were left out."
    filled = np.where(refused, typical, rows)
    return filled, np.ones(len(rows), bool), f"{cause}; the published mean or commonest category stands in."


def person_codes(sheets: Mapping[str, Sheet], column: str) -> dict[str, NDArray[np.intp]]:
    """Return a number for the person of each row, which is the same in every file."""
    ids = {name: sheet.texts(column).str.strip() for name, sheet in sheets.items()}
    for name, own in ids.items():
        if (empty := (own == "").to_numpy()).any():
            raise sheets[name].error(
                f"column '{column}' is empty; every row needs a person", int(empty.argmax())
            )
    everyone = pd.Index(sorted(set().union(*ids.values())))
    return {name: everyone.get_indexer(pd.Index(own)) for name, own in ids.items()}


def in_fixed_order(
    rows: Rows,
    labels: NDArray[np.int64] | NDArray[np.float64] | None,
    persons: NDArray[np.intp] | None = None,
) -> Examples:
    """Shuffle rows by a hash of their content, so that the order of a file's lines changes no result."""
    order = np.lexsort((np.zeros(len(rows)) if persons is None else persons, _hashes(Examples(rows, labels))))
    order = order[np.random.default_rng(0).permutation(len(order))]  # separates duplicates
    return Examples(
        rows[order], None if labels is None else labels[order], None if persons is None else persons[order]
    )


def _hashes(examples: Examples) -> NDArray[np.uint64]:
    # Single precision, so that a row saved with fewer digits is still the same row.
    frame = pd.DataFrame(examples.rows.astype(np.float32) + 0).assign(
        label=0 if examples.labels is None else examples.labels
    )
    return np.asarray(pd.util.hash_pandas_object(frame, index=False), dtype=np.uint64)


def check_overlap(training: Examples, holdout: Examples) -> str | None:
    """Raise if the holdout shares more rows with the training set than natural duplicates explain.

    Returns a warning for a smaller excess.
    """
    members, others = (pd.Series(_hashes(Examples(each.rows))) for each in (training, holdout))
    shared = int(others.isin(members).sum())
    same = shared == len(others) and np.array_equal(np.sort(members), np.sort(others))
    # A training row finds a twin among the other training rows as often as a fresh row would.
    natural = float(members.duplicated(keep=False).mean())
    if natural == 0:  # the training rows may have been cleared of duplicates
        natural = float(others.duplicated(keep=False).mean())
    noise = 4 * np.sqrt(natural * (1 - natural) * (1 / len(others) + 2 / len(members)))
    excess = shared / len(others) - natural - noise
    found = f"{shared:,} of the {len(others):,} holdout rows are also training rows"
    if same or (excess * len(others) > max(OVERLAP * min(len(others), len(members)), 2)):
        advice = "which hides what the model has memorised; give only rows that it was not trained on"
        raise InputError(Problem(f"{found}, {advice}", key=("holdout",)))
    return f"{found}." if excess > 0 else None
