"""The ways to read a column of times, as microseconds since the epoch. Times without a zone are in UTC."""

from dataclasses import replace

import narwhals as nw
from narwhals.dtypes import DType

from auditor.traces.engines import Engine
from auditor.traces.io.ids import EMPTY_AMONG_NUMBERS, as_text, matches, trimmed
from auditor.traces.io.parsers import Parser

# Nanoseconds in each unit, and the sizes that it is known by: from 1973 on.
UNITS = {
    "s": (10**9, 0, 10**11),
    "ms": (10**6, 10**11, 10**14),
    "us": (1000, 10**14, 10**17),
    "ns": (1, 10**17, 9 * 10**18),
}
EXCEL = "days of a spreadsheet ('excel')"
EXCEL_EPOCH = 25569  # the day of 1 January 1970
EXCEL_DAYS = "32874 AND 54789"  # 1990 to 2050
COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
CLOCKS = (" %H:%M", " %H:%M:%S", "", " %H:%M:%S/%f", " %I:%M %p", " %I:%M:%S %p")
DAY_FIRST, MONTH_FIRST = "day first ('%d/%m/%Y %H:%M')", "month first ('%m/%d/%Y %H:%M')"
YEAR_FIRST = "year first ('%y-%m-%d %H:%M')"
NAMED_MONTHS = ("%d/%b/%y", "%d/%b/%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def time_parsers(engine: Engine, column: str, dtype: DType, time_format: str | None) -> list[Parser]:
    """List the parsers of a time column: that of the stated format, or one for every known form."""
    if dtype in (nw.Datetime, nw.Date):
        return [Parser(engine.call("micros", column))]
    if dtype.is_nested():
        return []
    text = as_text(engine, column, dtype)
    if dtype.is_numeric():
        empty = f"{column} IS NULL" + (f" OR isnan({column})" if dtype.is_float() else "")
        number = f"try_cast({column} AS {'bigint' if dtype.is_integer() else 'double'})"
    else:
        empty = f"{text} IS NULL OR {matches(text, f'NaT|{EMPTY_AMONG_NUMBERS}')}"
        number = f"coalesce(try_cast({text} AS double), try_cast(replace({text}, ',', '.') AS double))"
    stated, whole = bool(time_format), dtype.is_integer()
    numbers = {unit: _epoch(number, unit, stated=stated, whole=whole) for unit in UNITS}
    numbers["excel"] = _excel(number)
    if time_format:
        parsers = [numbers.get(time_format) or _parsed(engine.parse_time(trimmed(text), time_format))]
    else:
        parsers = [*_compact(engine, number), *numbers.values()]
        parsers += [] if dtype.is_numeric() else [_plain_iso(engine, text), *_dates(engine, trimmed(text))]
    # The quick test comes first, so that the pattern of empty cells is tried on few.
    fitting = [f"CASE WHEN {parser.fits} THEN true ELSE {empty} END" for parser in parsers]
    doubt = "these times could be {0.name} or {{}}; set `read.time_format`"
    return [replace(r, fits=fits, doubt=doubt.format(r)) for r, fits in zip(parsers, fitting, strict=True)]


def _parsed(value: str, name: str = "", *rivals: str) -> Parser:
    return Parser(value, f"{value} IS NOT NULL", name, rivals, rare=name == YEAR_FIRST)


def _epoch(number: str, unit: str, *, stated: bool, whole: bool) -> Parser:
    scale, low, high = UNITS[unit]
    fits = f"{number} BETWEEN {-high} AND {high}"
    if low and not stated:
        fits = f"({number} BETWEEN {low} AND {high} OR {number} = 0)"
    if not whole:
        micros = f"cast(floor({number} * {scale / 1000:e} + 5e-1) AS bigint)"
    else:
        micros = f"{number} * {scale // 1000}" if scale > 1 else f"div({number}, 1000)"
    rivals = (EXCEL,) if unit == "s" else ()
    return Parser(f"CASE WHEN {fits} THEN {micros} END", fits, f"since the epoch ('{unit}')", rivals)


def _excel(number: str) -> Parser:
    fits = f"{number} BETWEEN {EXCEL_DAYS}"
    seconds = f"cast(floor(({number} - {EXCEL_EPOCH}) * 864e2 + 5e-1) AS bigint)"
    return Parser(f"CASE WHEN {fits} THEN {seconds} * 1000000 END", fits, EXCEL)


def _compact(engine: Engine, number: str) -> list[Parser]:
    """Dates written as one number, such as 20170131, from 1990 to 2050."""
    whole = f"cast(try_cast({number} AS bigint) AS string)"
    return [
        _parsed(f"if({number} BETWEEN 1990e{n - 4} AND 2050e{n - 4}, {engine.parse_time(whole, p)}, NULL)")
        for n, p in COMPACT.items()
    ]


def _plain_iso(engine: Engine, text: str) -> Parser:
    """Return the quick parser for the commonest form, `2017-05-02 16:13:45` without padding."""
    return _parsed(f"if({text} LIKE '____-__-__ __:__:__', {engine.call('iso_time', text)}, NULL)")


def _dates(engine: Engine, text: str) -> list[Parser]:
    day = "[0-9]{4}-[0-9][0-9]?-[0-9][0-9]?"
    slashed = f"replace(translate({text}, '.-', '//'), ',', '')"

    def where(pattern: str, value: str, otherwise: str = "NULL") -> str:
        return f"if(rlike({text}, '^{pattern}'), {value}, {otherwise})"

    def parsed(*days: str) -> str:
        return f"coalesce({', '.join(engine.parse_time(slashed, d + c) for d in days for c in CLOCKS)})"

    def year_last(order: str) -> str:
        return where("[0-9]+[-/.][0-9]+[-/.][0-9]{4}", parsed(f"{order}/%Y"), parsed(f"{order}/%y"))

    # ISO 8601 lets a zone follow the minutes; the engines want seconds first, and DuckDB no space.
    zoned = f"replace(replace({text}, ' +', '+'), ' -', '-')"
    full = where(".{13}:[0-9][0-9] ?[-+Z]", f"substr({zoned}, 1, 16) || ':00' || substr({zoned}, 17)", zoned)
    return [
        _parsed(where(f"{day}([ T][0-9:.]+Z?)?$", engine.call("iso_time", text))),
        _parsed(where(day, engine.call("iso_time_with_zone", full))),
        _parsed(where("[0-9]{4}[^0-9]", parsed("%Y/%m/%d"))),
        _parsed(year_last("%d/%m"), DAY_FIRST, MONTH_FIRST, YEAR_FIRST),
        _parsed(year_last("%m/%d"), MONTH_FIRST, YEAR_FIRST),
        _parsed(where("[0-9]{2}[-/.][0-9]{2}[-/.][0-9]{2}( |$)", parsed("%y/%m/%d")), YEAR_FIRST),
        _parsed(where(".*[A-Za-z]{3}", parsed(*NAMED_MONTHS))),
    ]
