"""Curves as SVG images, and places on a gauge. Dashes and markers tell lines apart without colour."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from auditor.core.measurements import Metric, Point
from auditor.core.report import Check
from auditor.report.declarations import metric_specs
from auditor.report.numbers import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIZE = (4.3, 2.35)  # inches: still legible at the width of a phone
INK, GREY, FAINT, LIMIT = "#14304f", "#566270", "#dde2e8", "#a3231b"
LINES = ((INK, "-", "o"), ("#2f7f96", "--", "s"), (GREY, ":", "^"), ("#8a6516", "-.", "v"))
STYLE = {
    "svg.fonttype": "none",  # text stays text, which is smaller and prints faster
    "svg.hashsalt": "report",  # else the ids in the image are random
    "font.size": 8.5,
    "text.color": GREY,
    "text.parse_math": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": GREY,
    "axes.linewidth": 0.6,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "ytick.major.size": 0,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
}
FONTS = "'Report Sans', 'Segoe UI', 'Noto Sans', 'Helvetica Neue', Arial, sans-serif"
MAX_TICKS = 6
TIME_UNITS = {"second": "s", "minute": "min", "hour": "h", "day": "d"}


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
    curves: Mapping[str, Sequence[Point]],
    x_label: str,
    x_unit: str = "count",
    y_unit: str = "share",
    mark: tuple[str, float] | None = None,
) -> str:
    """Draw curves as an SVG data URI. The first has its interval shaded; `mark` is a labelled level."""
    import matplotlib.style
    from matplotlib.figure import Figure

    # The grids that attacks try are roughly geometric, so each step gets the same width.
    steps = sorted({p.x for curve in curves.values() for p in curve}, key=lambda x: (x is None, x))
    with matplotlib.style.context(["default", STYLE]):
        figure = Figure(figsize=SIZE)
        rows = 0 if len(curves) == 1 else (len(curves) + 1) // 2
        axes = figure.add_axes((0.11, 0.185, 0.86, 0.775 - 0.08 * rows))
        for index, (label, curve) in enumerate(list(curves.items())[: len(LINES)]):
            _draw(axes, label, {steps.index(p.x): p for p in curve if p.y.value is not None}, index)
        _label_x(axes, steps, x_label, x_unit)
        _label_y(axes, y_unit, mark)
        if rows:
            axes.legend(
                loc="lower left", bbox_to_anchor=(-0.11, 1), ncols=2, frameon=False, labelspacing=0.25
            )
        image = io.StringIO()
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    # Matplotlib measures with the font that it ships, so that the image is the same on every machine.
    svg = re.sub(r"'DejaVu Sans'[^;\"]*", FONTS, image.getvalue())
    return "data:image/svg+xml;base64," + base64.b64encode(svg[svg.index("<svg") :].encode()).decode()


def _draw(axes: "Axes", label: str, points: Mapping[int, Point], index: int) -> None:
    colour, dashes, marker = LINES[index]
    places = sorted(points)
    figures = [points[place].y for place in places]
    axes.plot(
        places,
        [figure.value or 0 for figure in figures],
        label=label,
        color=colour,
        linestyle=dashes,
        linewidth=1.2 if index else 1.7,
        marker=marker,
        markersize=3 if index else 3.8,
        zorder=9 - index,
    )
    band = [(x, y.low, y.high) for x, y in zip(places, figures, strict=True) if None not in (y.low, y.high)]
    if band and index == 0:
        xs, lows, highs = zip(*band, strict=True)
        axes.fill_between(xs, lows, highs, color=colour, alpha=0.13, linewidth=0)


def _label_x(axes: "Axes", steps: Sequence[float | None], label: str, unit: str) -> None:
    texts = ["any" if step is None else _tick(step, unit) for step in steps]
    crowded = len(steps) * max(map(len, texts), default=0) > 56
    stride = -(-len(steps) // MAX_TICKS) if crowded else 1
    shown = range(len(steps) - 1, -1, -stride)
    axes.set_xticks(shown, [texts[index] for index in shown])
    axes.set_xlim(-0.35, len(steps) - 0.65)
    axes.set_xlabel(label)


def _label_y(axes: "Axes", unit: str, mark: tuple[str, float] | None) -> None:
    from matplotlib.ticker import MaxNLocator

    top = max(axes.get_ylim()[1], 1) if unit == "count" else 1
    ticks = MaxNLocator(5, integer=unit == "count", steps=[1, 2, 5, 10]).tick_values(0, top)
    axes.set_yticks(ticks, [_tick(float(tick), unit) for tick in ticks])
    axes.set_ylim(-0.03 * ticks[-1], 1.03 * ticks[-1])
    axes.grid(axis="y", color=FAINT, linewidth=0.5)
    if mark:
        text, level = mark
        axes.axhline(level, color=LIMIT, linewidth=0.9)
        axes.annotate(text, (-0.3, level), (0, 3), textcoords="offset points", color=LIMIT, zorder=10)


def _tick(value: float, unit: str) -> str:
    text = number(value, unit)
    if unit == "seconds":
        amount, name = text.split()
        return f"{amount} {TIME_UNITS[name.removesuffix('s')]}"
    if unit == "count" and value >= 10_000:
        return f"{value / 1e6:.3g}M" if value >= 1e6 else f"{value / 1e3:.3g}k"
    return text
