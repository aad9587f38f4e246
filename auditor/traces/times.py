"""The ways to read a column of times, as microseconds since the epoch. Times without a zone are in UTC."""

from __future__ import annotations

from typing import TYPE_CHECKING

import narwhals as nw
from narwhals.dtypes import DType

from auditor.traces.ids import EMPTY_AMONG_NUMBERS, as_text, matches, trimmed
from auditor.traces.readings import Reading

if TYPE_CHECKING:
    from auditor.traces.engine import Engine

# Microseconds in each unit, and the sizes that it is known by: from 1973 to the year 5138.
UNITS = {"s": (10**6, 0, 1e11), "ms": (1000, 1e11, 1e14), "us": (1, 1e14, 1e17), "ns": (0.001, 1e17, 9.2e18)}
EXCEL_EPOCH = 25569  # the day of 1 January 1970
EXCEL_DAYS = "32874 AND 54789"  # 1990 to 2050
COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
CLOCKS = (" %H:%M", " %H:%M:%S", "", " %H:%M:%S/%f", " %I:%M %p", " %I:%M:%S %p")
DAY_FIRST, MONTH_FIRST = "day first ('%d/%m/%Y %H:%M')", "month first ('%m/%d/%Y %H:%M')"
NAMED_MONTHS = ("%d/%b/%y", "%d/%b/%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def time_readings(engine: Engine, column: str, dtype: DType, time_format: str | None) -> list[Reading]:
    if dtype in (nw.Datetime, nw.Date):
        return [Reading(engine.call("micros", column))]
    if dtype.is_nested():
        return []
    text = as_text(engine, column, dtype)
    if dtype.is_numeric():
        empty = f"{column} IS NULL" + (f" OR isnan({column})" if dtype.is_float() else "")
        number = column if dtype.is_integer() else f"cast({column} AS double)"
    else:
        empty = f"{text} IS NULL OR {matches(text, f'NaT|{EMPTY_AMONG_NUMBERS}')}"
        number = f"try_cast(replace({text}, ',', '.') AS double)"
    if time_format and "%" in time_format:
        readings = [_parsed(engine.parse_time(trimmed(text), time_format))]
    elif time_format:
        readings = [_excel(number) if time_format == "excel" else _epoch(number, time_format, stated=True)]
    else:
        epochs = [_epoch(number, unit, stated=False) for unit in UNITS]
        readings = [*_compact(engine, number), *epochs, _excel(number)]
        readings += [] if dtype.is_numeric() else _dates(engine, trimmed(text))
    # The quick test comes first, so that the pattern of empty cells is tried on few.
    fitting = [f"CASE WHEN {reading.fits} THEN true ELSE {empty} END" for reading in readings]
    return [Reading(r.value, fits, r.name, r.rival) for r, fits in zip(readings, fitting, strict=True)]


def _parsed(value: str, name: str = "", rival: str | None = None) -> Reading:
    return Reading(value, f"{value} IS NOT NULL", name, rival)


def _epoch(number: str, unit: str, *, stated: bool) -> Reading:
    scale, low, high = UNITS[unit]
    fits = f"abs({number}) < {high:e}" + (
        "" if stated or not low else f" AND ({number} >= {low:e} OR {number} = 0)"
    )
    value = f"CASE WHEN {fits} THEN cast(floor({number} * {scale:e} + 5e-1) AS bigint) END"
    return Reading(
        value, fits, f"since the epoch ('{unit}')", "days of a spreadsheet ('excel')" if unit == "s" else None
    )


def _excel(number: str) -> Reading:
    fits = f"{number} BETWEEN {EXCEL_DAYS}"
    seconds = f"cast(floor(({number} - {EXCEL_EPOCH}) * 864e2 + 5e-1) AS bigint)"
    return Reading(f"CASE WHEN {fits} THEN {seconds} * 1000000 END", fits, "days of a spreadsheet ('excel')")


def _compact(engine: Engine, number: str) -> list[Reading]:
    """Dates written as one number, such as 20170131, from 1990 to 2050."""
    whole = f"cast(try_cast({number} AS bigint) AS string)"
    return [
        _parsed(f"if({number} BETWEEN 1990e{n - 4} AND 2050e{n - 4}, {engine.parse_time(whole, p)}, NULL)")
        for n, p in COMPACT.items()
    ]


def _dates(engine: Engine, text: str) -> list[Reading]:
    day = "[0-9]{4}-[0-9][0-9]?-[0-9][0-9]?"
    plain = f"rlike({text}, '^{day}([ T][0-9:.]+Z?)?$')"
    zoned = f"rlike({text}, '^{day}')"
    slashed = f"replace(translate({text}, '.-', '//'), ',', '')"

    def in_order(*days: str) -> str:
        return (
            f"coalesce({', '.join(engine.parse_time(slashed, d + clock) for d in days for clock in CLOCKS)})"
        )

    return [
        _parsed(f"CASE WHEN {plain} THEN {engine.call('iso_time', text)} END"),
        _parsed(f"CASE WHEN {zoned} THEN {engine.call('iso_time_with_zone', text)} END"),
        _parsed(f"CASE WHEN rlike({text}, '^[0-9]{{4}}[^0-9]') THEN {in_order('%Y/%m/%d')} END"),
        _parsed(in_order("%d/%m/%y", "%d/%m/%Y"), DAY_FIRST, MONTH_FIRST),
        _parsed(in_order("%m/%d/%y", "%m/%d/%Y"), MONTH_FIRST),
        _parsed(f"CASE WHEN rlike({text}, '[A-Za-z]{{3}}') THEN {in_order(*NAMED_MONTHS)} END"),
    ]
