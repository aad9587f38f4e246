"""Reading statistics as people publish them: our table, or a saved `DataFrame.describe()`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.core.documents import suggestion
from auditor.core.errors import Problems
from auditor.core.names import fold
from auditor.models.data.features import Feature, Statistics
from auditor.models.data.summary import unescape_formula
from auditor.tables.sheets import Sheet, positions, read_sheet, spelling

MAX_FEATURES = 5000

_SYNONYMS = {
    "feature": ("feature", "variable", "column", "attribute", "name"),
    "mean": ("mean", "average", "avg"),
    "std": ("std", "sd", "stdev", "stddev", "standarddeviation"),
    "variance": ("variance", "var"),
    "min": ("min", "minimum"),
    "max": ("max", "maximum"),
    "category": ("category", "top"),
    "share": ("share", "proportion"),
    "class": ("class",),
    "count": ("count", "n"),
    "freq": ("freq",),
    "unique": ("unique",),
}
_STANDARD_NAMES = {name: meaning for meaning, names in _SYNONYMS.items() for name in names}
_FIGURES = ("mean", "std", "variance", "min", "max", "share", "count", "freq")


def read_statistics(source: Path | pd.DataFrame) -> Statistics:
    """Read published statistics. A feature's shares add up to less than 1 if only some were published."""
    if isinstance(source, pd.DataFrame):
        source = _with_index_as_columns(source)
    sheet = _one_line_per_feature(read_sheet(source, ("statistics",), expected=_SYNONYMS, totals=False))
    table = _typed_table(sheet)
    if table["feature"].nunique() > MAX_FEATURES:
        raise sheet.error(f"lists more than the limit of {MAX_FEATURES:,} features")
    problems = Problems()
    groups: dict[str, dict[str, Feature]] = {}
    lines: dict[tuple[str, str], list[pd.Series]] = {}
    for _, line in table.iterrows():
        lines.setdefault((line["class"], line["feature"]), []).append(line)
    for (group, name), its_lines in lines.items():
        with problems.gather():
            groups.setdefault(group, {})[name] = _feature(name, its_lines, sheet)
    problems.raise_any()
    overall = groups.pop("", {})
    counts = table.groupby("class")["count"].max().dropna().to_dict()
    weights = [counts[group] for group in groups] if set(groups) <= set(counts) else [1.0] * len(groups)
    features = tuple(
        _pooled(overall.get(name, Feature(name)), [group.get(name) for group in groups.values()], weights)
        for name in table["feature"].unique()
    )
    by_class = {c: tuple(group.get(f.name, f) for f in features) for c, group in groups.items()}
    return Statistics(features, by_class, sheet.file)


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame as it would be saved, with its index in unnamed columns."""
    if frame.columns.nlevels > 1:
        frame = pd.DataFrame(frame.stack(0))
    if frame.index.dtype.kind in "iu":
        return frame
    return frame.reset_index(names=[""] * frame.index.nlevels, allow_duplicates=True)


def _standard_name(name: str) -> str | None:
    return _STANDARD_NAMES.get(fold(name).replace(".", ""))


def _one_line_per_feature(sheet: Sheet) -> Sheet:
    """Rearrange any accepted layout to one line for each feature and one column for each figure."""
    first = [_standard_name(str(cell)) for cell in sheet.cells.iloc[:, 0]]
    header = [_standard_name(name) for name in sheet.columns]
    if len(set(first) & set(_FIGURES)) > len(
        set(header) & set(_FIGURES)
    ):  # describe() has figures down the side
        cells = sheet.cells.iloc[:, 1:].T.reset_index()
        dated = cells.astype(str).apply(lambda column: column.str.match(r"\d{4}-\d\d-\d\d")).any(axis=1)
        cells = cells[(cells.iloc[:, 0] != "") & ~dated]
        # Its lines are now columns, so a problem names the feature and no line.
        sheet, header = replace(sheet, cells=cells.set_axis([0] * len(cells))), ["feature", *first]
    elif header.count("mean") > 1:
        raise sheet.error("figures for each class need a line each: save groupby(...).describe().stack(0)")
    elif "feature" not in header and sheet.columns[1:2] == ("",):
        header[:2] = "class", "feature"
    elif "feature" not in header and not header[0] and set(header) & set(_FIGURES):
        header[0] = "feature"
    else:
        _check_header(sheet, header)
    kept = [place for place, meaning in enumerate(header) if meaning]
    return replace(sheet, cells=sheet.cells.iloc[:, kept].set_axis([header[place] for place in kept], axis=1))


def _check_header(sheet: Sheet, header: list[str | None]) -> None:
    if "feature" not in header:
        raise sheet.error(
            "expected the columns feature, mean, std, min, max, category, share, or a saved describe(); "
            "`auditor stats` makes them from rows of data"
        )
    # Other columns, such as units, are welcome; a misspelt figure would silently weaken the attacker.
    absent = [
        name for name in ("mean", "std", "variance", "min", "max", "category", "share") if name not in header
    ]
    for name, meaning in zip(sheet.columns, header, strict=True):
        hint = suggestion(name.lower(), absent)
        if not meaning and fold(name) != "median" and hint.startswith("did you mean"):
            raise sheet.error(f"unknown column '{name}'; {hint}")


def _typed_table(sheet: Sheet) -> pd.DataFrame:
    """Return every column with its type, filling in those that the file lacks."""
    table, problems = pd.DataFrame(index=range(len(sheet.cells))), Problems()
    for name in ("feature", "category", "class"):
        table[name] = sheet.texts(name).map(unescape_formula).to_numpy() if sheet.has(name) else ""
    for name in _FIGURES:
        with problems.gather():
            table[name] = sheet.numbers(name) if sheet.has(name) else np.nan
    problems.raise_any()
    # A spreadsheet names a feature once, above its categories.
    table["feature"] = (
        table["feature"].mask((table["feature"] == "") & (table["category"] != "")).ffill().fillna("")
    )
    # One feature's categories may stand under differently cased names; two numbers 'k' and 'K' stay two.
    listed = table.loc[table["category"] != "", "feature"]
    table.loc[listed.index, "feature"] = listed.groupby(listed.map(spelling)).transform(
        lambda names: names.value_counts().index[0]
    )
    if (nameless := table["feature"] == "").any():
        raise sheet.error("this line names no feature", int(nameless.argmax()))
    table["share"] = table["share"].fillna(table["freq"] / table["count"])
    return table


def _feature(name: str, lines: Sequence[pd.Series], sheet: Sheet) -> Feature:
    listed = [line for line in lines if line["category"] != ""]
    if listed:
        return _categorical(name, listed, sheet)
    line, row = lines[0], int(str(lines[-1].name))
    mean, std, variance, low, high = (None if np.isnan(line[x]) else float(line[x]) for x in _FIGURES[:5])
    # Published figures are rounded, so a mean may stray a little past its range.
    slack = 0.01 * abs(mean or 0)
    faults = {
        "is listed more than once, without a category or class": len(lines) > 1,
        "has a negative std": line["std"] < 0,
        "has a negative variance": line["variance"] < 0,
        "has a min above its max": line["min"] > line["max"],
        "has a mean outside its min and max": line["mean"] + slack < line["min"]
        or line["mean"] - slack > line["max"],
        "has a share but no category": line["share"] >= 0,
    }
    if fault := next((text for text, found in faults.items() if found), None):
        raise sheet.error(f"'{name}' {fault}", row)
    if mean is not None:
        mean = float(np.clip(mean, low, high))
    return Feature(name, mean, variance**0.5 if std is None and variance is not None else std, low, high)


def _categorical(name: str, lines: Sequence[pd.Series], sheet: Sheet) -> Feature:
    categories, row = tuple(line["category"] for line in lines), int(str(lines[0].name))
    shares = np.array([line["share"] for line in lines], dtype=float)
    if len(set(categories)) < len(categories):
        raise sheet.error(f"'{name}' lists a category twice", row)
    if (shares < 0).any():
        raise sheet.error(f"'{name}' has a negative share", row + int((shares < 0).argmax()))
    if np.nanmax(shares, initial=0) > 1 and 50 <= np.nansum(shares) <= 105:  # percentages
        shares /= 100
    if np.nansum(shares) > 1.05 + 0.005 * len(shares):
        raise sheet.error(f"the shares of '{name}' add up to {np.nansum(shares):.3g}, not to 1", row)
    unknown = np.isnan(shares)
    shares[unknown] = max(1 - np.nansum(shares), 0) / max(unknown.sum(), 1)
    return Feature(name, categories=categories, shares=tuple(shares.tolist()))


def _pooled(overall: Feature, by_class: Sequence[Feature | None], weights: Sequence[float]) -> Feature:
    """Fill in overall figures from those of the classes, weighted by their counts or else equally."""
    given = [(part, weight) for part, weight in zip(by_class, weights, strict=True) if part]
    if not given:
        return overall
    parts, mix = [part for part, _ in given], np.array([max(weight, 1e-9) for _, weight in given])
    if categories := tuple(dict.fromkeys(c for part in (overall, *parts) for c in part.categories)):
        sources = [overall] if overall.categories else parts
        shares = np.array([shares_over(part, categories) for part in sources])
        pooled = np.average(shares, axis=0, weights=None if overall.categories else mix)
        return Feature(overall.name, categories=categories, shares=tuple(pooled.tolist()))
    means, stds, lows, highs = np.array([(p.mean, p.std, p.min, p.max) for p in parts], dtype=float).T
    mean = np.average(means, weights=mix)
    spread = np.sqrt(np.average(stds**2 + (means - mean) ** 2, weights=mix))
    figures = zip(
        (overall.mean, overall.std, overall.min, overall.max),
        (mean, spread, lows.min(), highs.max()),
        strict=True,
    )
    mean, std, low, high = (own if own is not None or np.isnan(x) else float(x) for own, x in figures)
    return Feature(overall.name, mean, std, low, high)


def shares_over(feature: Feature, categories: Sequence[str]) -> list[float]:
    """Return the feature's shares in the order of `categories`, with 0 for those that it does not list."""
    return [(*feature.shares, 0.0)[place] for place in positions(categories, feature.categories)]
