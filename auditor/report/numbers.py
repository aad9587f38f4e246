"""Figures as text. Rounding never carries a figure onto its limit, nor a share onto none or all."""

from collections.abc import Callable, Iterable
from datetime import date

from auditor.core.measurements import Fact, Metric

UNDEFINED = "n/a"
MAX_DECIMALS = 9
NEARLY_ALL = 0.999
NOTABLE_GAP = 0.05


def number(value: Fact, unit: str = "count", limit: float | None = None) -> str:
    """Format a figure as a count, share, score, flag, thousandths, points, bytes, seconds or factor.

    With a `limit`, it keeps enough digits to show on which side of that the figure lies.
    """
    if value is None:
        return UNDEFINED
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or (unit == "flag" and value in (0, 1)):
        return "yes" if value else "no"
    marks = [] if limit is None else [limit]
    if unit == "share":
        if NEARLY_ALL < value < 1 and (limit or 0) < NEARLY_ALL:
            value = NEARLY_ALL  # further nines would claim a precision that no estimate has
        return _rounded(100 * value, 0, [0, 100, *(100 * mark for mark in marks)]) + "%"
    if unit == "score":
        return _rounded(value, 2, marks)
    if unit in _SCALED:
        return _SCALED[unit](value)
    return _short(value, marks)


def bound(limit: float, unit: str) -> str:
    """Format a limit, without rounding it."""
    if unit == "share":
        return f"{100 * limit:,.12g}%"
    return f"{limit:.2f}" if unit == "score" and round(limit, 2) == limit else f"{limit:,.12g}"


def is_one_sided(metric: Metric) -> bool:
    """Tell whether only one end of a metric is known, as in "6 or less"."""
    ends = [end for end in (metric.low, metric.high) if end is not None]
    return len(ends) == 1 and metric.value in (None, *ends)


def is_open_above(metric: Metric) -> bool:
    """Tell whether a figure has an estimate and a lower bound, but may be anything higher."""
    return metric.high is None and metric.low is not None and not is_one_sided(metric)


def is_clearly_above(share: float | None, other: float) -> bool:
    """Tell whether one share exceeds another by enough to deserve a mention."""
    return share is not None and share > other + NOTABLE_GAP


def holds(metric: Metric, limit: float | None) -> bool:
    """Tell whether the limit lies inside the metric's interval."""
    return limit is not None and metric.low is not None and metric.low < limit < (metric.high or 0)


def counted(count: Fact, singular: str, plural: str | None = None) -> str:
    """Format a count with its noun, as in "3 rules"."""
    return f"{number(count)} {singular if count == 1 else plural or singular + 's'}"


def series(words: Iterable[object], last: str = "and", most: int = 6) -> str:
    """Join words as in a sentence, and cut the list short past `most`."""
    texts = [str(word) for word in words]
    if len(texts) > most:
        texts[most - 1 :] = [f"{len(texts) - most + 1:,} more"]
    return f" {last} ".join([", ".join(texts[:-1]), texts[-1]]) if len(texts) > 1 else "".join(texts)


def day(moment: date) -> str:
    """Format a date as in "2 January 2027"."""
    return f"{moment.day} {_MONTHS[moment.month - 1]} {moment.year}"  # strftime would follow the locale


def _rounded(value: float, decimals: int, marks: list[float]) -> str:
    def blurs(mark: float) -> bool:
        shown = round(value, decimals)
        return abs(value - mark) > 1e-12 and (shown - mark) * (value - mark) < 1e-24

    while decimals < MAX_DECIMALS and any(map(blurs, marks)):
        decimals += 1
    return f"{value:z,.{decimals}f}"


def _short(value: float, marks: list[float]) -> str:
    text = _rounded(value, 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2, [0, *marks])
    return text.rstrip("0").rstrip(".") if "." in text else text


def _size(count: float) -> str:
    for factor, name in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if count >= factor:
            return f"{_short(round(count / factor, 1), [])} {name}"
    return counted(round(count), "byte")


def _duration(seconds: float) -> str:
    for factor, name in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= factor:
            return counted(round(seconds / factor, 1), name)
    return counted(seconds, "second")


_SCALED: dict[str, Callable[[float], str]] = {
    "bytes": _size,
    "thousandths": lambda score: f"{score:z.3f}",
    "points": lambda share: f"{100 * share:z.1f} points",
    "seconds": _duration,
    "factor": lambda factor: _short(factor, [1]) + "\N{MULTIPLICATION SIGN}",
}
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
