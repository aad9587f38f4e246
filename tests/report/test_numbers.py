import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditor.report.numbers import bound, counted, number, series


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (1234567, "count", "1,234,567"),
        (100.0, "count", "100"),
        (2.5, "count", "2.5"),
        (1e-5, "count", "0.00001"),
        (0.9731, "share", "97%"),
        (0.9996, "share", "99.9%"),
        (0.0003, "share", "0.03%"),
        (1.0, "share", "100%"),
        (0.9987, "score", "1.00"),
        (-0.001, "score", "0.00"),
        (1, "flag", "yes"),
        (None, "share", "n/a"),
        (2_500_000, "bytes", "2.5 MB"),
        (950_400, "seconds", "11 days"),
        (1, "seconds", "1 second"),
    ],
)
def test_number(value, unit, text):
    assert number(value, unit) == text


@given(st.integers(1, 99), st.integers(-10_000, 10_000).filter(bool))
def test_a_figure_is_shown_on_its_own_side_of_the_limit(hundredths, millionths):
    limit = hundredths / 100
    shown = float(number(limit + millionths / 1e6, "score", limit))
    assert shown != limit
    assert (shown > limit) == (millionths > 0)


def test_a_limit_is_never_rounded():
    assert [bound(0.8, "score"), bound(0.125, "score"), bound(0.005, "share")] == ["0.80", "0.125", "0.5%"]


def test_counts_and_lists_read_as_prose():
    assert [counted(1, "person", "people"), counted(1200, "row")] == ["1 person", "1,200 rows"]
    assert series("abc") == "a, b and c"
    assert series("abcdefgh", most=3) == "a, b and 6 more"
