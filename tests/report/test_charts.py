import base64
import re
from xml.etree import ElementTree

import pytest

from auditor.core.measurements import Metric, Point
from auditor.core.report import Check
from auditor.report import render
from auditor.report.charts import BOTTOM, TOP, gauge, line_chart
from tests.report.builders import HOSTILE, RULES, about, report, target
from tests.report.examples import COPY, example, methods, rising


def test_points_and_the_limit_stand_at_their_values():
    curve = [Point(x=None, y=about(1)), Point(x=10, y=about(0.5)), Point(x=1, y=about(0))]
    chart = line_chart({"Attack": [*curve, Point(x=5, y=Metric())]}, "count", "share", limit=0.5)
    middle = (TOP + BOTTOM) / 2
    assert [y for _, y in chart.lines["Attack"]] == [BOTTOM, middle, TOP]
    assert [chart.x_ticks[x] for x, _ in chart.lines["Attack"]] == ["1", "10", "any"]
    assert (chart.limit, chart.y_ticks[TOP], chart.y_ticks[BOTTOM]) == (middle, "100%", "0%")


@pytest.mark.parametrize(
    ("highest", "ticks"), [(0, "0 1"), (3, "0 1 2 3"), (7, "0 2 4 6 8"), (41_000, "0 10k 20k 30k 40k 50k")]
)
def test_an_axis_of_counts_has_round_whole_levels_that_reach_the_highest(highest, ticks):
    curve = [Point(x=1, y=Metric(value=0)), Point(x=2, y=Metric(value=highest))]
    assert " ".join(line_chart({"People": curve}, "count", "count").y_ticks.values()) == ticks


def test_a_crowded_axis_keeps_its_last_label():
    chart = line_chart({"Attack": rising(*range(1000, 1030))}, "count", "share")
    assert len(chart.x_ticks) == 6
    assert "1,029" in chart.x_ticks.values()


def test_a_chart_is_well_formed_whatever_its_labels():
    copied = example("extraction", **methods(COPY, HOSTILE, "adaptive", curves={"kappa": rising(10, 100)}))
    (image,) = re.findall(r'base64,([^"]+)', render(report(target(copied)), "html").decode())
    texts = list(ElementTree.fromstring(base64.b64decode(image)).itertext())
    assert {HOSTILE, "Limit 0.80"} <= set(texts)


def test_a_gauge_shades_the_side_beyond_the_limit():
    most = gauge(Check(rule=RULES["membership"], status="fail", measured=about(0.9)), {})
    assert (most["beyond"], most["dot"]) == ("left:60.0%;right:0.0%", "left:90.0%")
    least = gauge(Check(rule=RULES["identification"], status="fail", measured=Metric(value=1)), {})
    assert (least["beyond"], least["dot"]) == ("left:0.0%;right:50.0%", "left:10.0%")
