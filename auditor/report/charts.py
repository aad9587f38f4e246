"""Where the marks of a gauge and of a line chart go. The templates draw them."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from auditor.core.measurements import Metric, Point
from auditor.core.report import Check
from auditor.report.declarations import metric_specs
from auditor.report.numbers import number

LEFT, RIGHT, TOP, BOTTOM = 34, 302, 8, 138
"""The plot within an image of 310 by 170 units, which is still legible at the width of a phone."""
LEGEND_ROW = 12
MAX_LINES = 4
MAX_TICKS = 6
MAX_TICK_CHARACTERS = 56
"""As many as fit side by side under the plot."""
TIME_UNITS = {"second": "s", "minute": "min", "hour": "h", "day": "d"}

Place = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class LineChart:
    """Curves, their axes and a limit, in the units of the image."""

    lines: dict[str, list[Place]]
    band: list[Place]
    """The outline of the first curve's interval."""
    legend: dict[str, Place]
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    limit: float | None
    left: float = LEFT
    right: float = RIGHT
    bottom: float = BOTTOM


def position(value: float, top: float = 1) -> str:
    """Return a value's place on a gauge from 0 to `top`, as a CSS percentage."""
    return f"{100 * min(max(value / top, 0), 1):.1f}%"


def gauge(check: Check, baseline: Mapping[str, Metric]) -> dict[str, str]:
    """Return the CSS that places each mark of a check on a gauge, by the mark's class."""
    rule, metric, spec = check.rule, check.measured or Metric(), metric_specs()[check.rule.metric]
    largest = metric.high or metric.value or metric.low or 0
    top = max(2 * (rule.limit or 1), 1.1 * largest) if spec.unit == "count" else 1

    def span(start: float, end: float) -> str:
        return f"left:{position(start, top)};right:{position(top - end, top)}"

    marks = {"beyond": span(0, rule.limit) if rule.max is None else span(rule.limit, top)}
    if metric.low is not None or metric.high is not None:
        marks["range"] = span(metric.low or 0, top if metric.high is None else metric.high)
    no_leak = baseline[rule.metric].value if rule.metric in baseline else spec.no_leak
    points = {"limit": rule.limit, "baseline": no_leak, "dot": metric.value}
    return marks | {name: f"left:{position(at, top)}" for name, at in points.items() if at is not None}


def guessing(curve: Sequence[Point], level: Metric | None = None) -> list[Point]:
    """Return the curve of chance: one level throughout, or else the diagonal of a ROC chart."""
    return [Point(x=point.x, y=level or Metric(value=point.x)) for point in curve]


def line_chart(
    curves: Mapping[str, Sequence[Point]], x_unit: str, y_unit: str, limit: float | None = None
) -> LineChart:
    """Lay out curves. The grids that attacks try are roughly geometric, so each step gets the same width."""
    shown = {
        label: sorted((point for point in curve if point.y.value is not None), key=lambda p: _order(p.x))
        for label, curve in list(curves.items())[:MAX_LINES]
    }
    points = [point for curve in shown.values() for point in curve]
    steps = sorted({point.x for point in points}, key=_order)
    levels = _levels(max(p.y.high or p.y.value or 0 for p in points) if y_unit == "count" else 1, y_unit)
    legend = {
        label: (4 + 152.0 * (at % 2), 6.0 + LEGEND_ROW * (at // 2))
        for at, label in enumerate(shown if len(shown) > 1 else ())
    }
    top = TOP + LEGEND_ROW * math.ceil(len(legend) / 2)

    def x(step: float | None) -> float:
        return round(LEFT + (RIGHT - LEFT) * (steps.index(step) + 0.5) / len(steps), 1)

    def y(value: float | None) -> float:
        return round(BOTTOM - (BOTTOM - top) * min(max((value or 0) / levels[-1], 0), 1), 1)

    bounded = [p for p in next(iter(shown.values())) if None not in (p.y.low, p.y.high)]
    texts = {x(step): "any" if step is None else _tick(step, x_unit) for step in steps}
    is_crowded = len(steps) * max(map(len, texts.values())) > MAX_TICK_CHARACTERS
    return LineChart(
        lines={label: [(x(p.x), y(p.y.value)) for p in curve] for label, curve in shown.items()},
        band=[(x(p.x), y(p.y.low)) for p in bounded] + [(x(p.x), y(p.y.high)) for p in reversed(bounded)],
        legend=legend,
        x_ticks=dict(list(texts.items())[:: -math.ceil(len(steps) / MAX_TICKS) if is_crowded else -1]),
        y_ticks={y(level): _tick(level, y_unit) for level in levels},
        limit=None if limit is None else y(limit),
    )


def svg_uri(svg: str) -> str:
    """Return an SVG image as a data URI."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg.strip().encode()).decode()


def _order(step: float | None) -> float:
    return math.inf if step is None else step


def _levels(highest: float, unit: str) -> list[float]:
    """Return up to six round levels from 0 that reach `highest`. For a count they are whole numbers."""
    least = max(highest / 5, 1) if unit == "count" else highest / 5
    power = 10.0 ** math.floor(math.log10(least))
    gap = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return [gap * at for at in range(max(math.ceil(highest / gap), 1) + 1)]


def _tick(value: float, unit: str) -> str:
    text = number(value, unit)
    if unit == "seconds":
        amount, name = text.split()
        return f"{amount} {TIME_UNITS[name.removesuffix('s')]}"
    if unit == "count" and value >= 10_000:
        return f"{value / 1e6:.3g}M" if value >= 1e6 else f"{value / 1e3:.3g}k"
    return text
