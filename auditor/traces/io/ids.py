"""The one rule for ids.

Padding and a zero fraction are dropped, so ` 17850.0` is 17850. A column in which every cell is then a
whole number, as one would print it, is of integers; any other is text, in which `007` is not `7`.
"""

import re
from dataclasses import replace

import narwhals as nw
import pyarrow as pa
import pyarrow.compute as pc
from narwhals.dtypes import DType

from auditor.traces.engines import Engine
from auditor.traces.io.parsers import Parser

SPACE = "[ \t\xa0]"
EMPTY = r"NULL|null|NaN|nan|\\N|"
EMPTY_AMONG_NUMBERS = rf"NA|N/A|n/a|#N/A|<NA>|None|\?|{EMPTY}"
WHOLE = "0|-?[1-9][0-9]*"
GROUPED = "-?[1-9][0-9]{0,2}[.,]000"  # 12.000 may be twelve thousand, and so is not cut to 12
DECIMAL = f"({WHOLE})([.,][0-9]+)?"
EXPONENT = "-?[0-9][.][0-9]+[eE][+][0-9][0-9]"
# What a spreadsheet makes of long numbers: 1.23457E+11, 1,234,567, 1.234,5 and 1 234 with a fixed space.
MANGLED = (
    "[0-9]([.,][0-9]{1,14})?E[+](1[1-9]|[2-9][0-9])"
    "|-?[1-9][0-9]{0,2}((,[0-9]{3})+([.][0-9]+)?|([.][0-9]{3})+,[0-9]+|([\xa0\u202f][0-9]{3})+(,[0-9]+)?)"
    "|[\uff10-\uff19]+"  # full-width digits
)
# JSON within a cell, and within an entry of a list, where `[PAD]` is still a value.
NESTED = r'\[ *[\[{].*|\{ *".*'
NESTED_ENTRY = r'\[ *[-0-9"\[\]{].*|\{ *".*'
AMBIGUOUS = "numbers such as 1.234 are ambiguous; save them without thousands separators, or as Parquet"
BYTES_MARK = "\x1e"
"""Starts the hex digits that stand for a binary id which is not UTF-8."""


def id_bytes(text: str) -> bytes:
    """Return the bytes that a hash function takes for an id."""
    is_binary = text.startswith(BYTES_MARK) and re.fullmatch("(?:[0-9A-F]{2})+", text[1:])
    return bytes.fromhex(text[1:]) if is_binary else text.encode()


def matches(cell: str, pattern: str) -> str:
    """Return SQL that holds where the cell, apart from padding, matches the pattern."""
    return f"rlike({cell}, '^{SPACE}*({pattern}){SPACE}*$')"


def trimmed(cell: str) -> str:
    """Return SQL for the cell without padding."""
    return f"trim(BOTH '{SPACE[1:-1]}' FROM {cell})"


def canonical(text: str) -> str:
    """Apply the rule for ids to a value that the target file names."""
    text = text.strip(SPACE[1:-1])
    whole = re.fullmatch(f"({WHOLE})[.,]0+", text)
    if whole and not re.fullmatch(GROUPED, text):
        return whole[1]
    if re.fullmatch(DECIMAL, text):
        return text.replace(",", ".")
    return "" if re.fullmatch(EMPTY, text) else text


def is_whole(texts: pa.Array) -> pa.Array:
    """Mark the texts that spell a 64-bit integer as one would print it."""
    return pc.match_substring_regex(texts, "^(0|-?[1-9][0-9]{0,17})$")


def holds_word(texts: pa.Array) -> bool:
    """Tell whether one of these cells rules out that their column is of numbers."""
    lettered = texts.filter(pc.match_substring_regex(texts, "[A-DF-Za-df-z]"))  # `e` may start an exponent
    markers = pc.match_substring_regex(lettered, f"^{SPACE}*({EMPTY_AMONG_NUMBERS}){SPACE}*$")
    return bool(pc.any(pc.invert(markers)).as_py())


def id_parsers(
    engine: Engine, column: str, dtype: DType, *, hexadecimal: bool = False, words: bool = False
) -> list[Parser]:
    """List the ways to read a column, or each entry of a list, as Int64 or String. Other types have none.

    A column that is known to hold `words` is spared the parsers of numbers.
    """
    if isinstance(dtype, nw.List | nw.Array):
        inner = dtype.inner if isinstance(dtype.inner, DType) else dtype.inner()
        entries = [] if inner.is_nested() else id_parsers(engine, "x", inner, hexadecimal=hexadecimal)
        return [_for_each(engine, column, parser) for parser in entries]
    if dtype.is_nested():
        return []
    if hexadecimal:
        return _hex_parsers(as_text(engine, column, dtype))
    number = f"try_cast({column} AS bigint)"
    if dtype.is_integer() and dtype not in (nw.UInt64, nw.Int128, nw.UInt128):
        return [Parser(f"cast({column} AS bigint)")]
    if dtype.is_float():
        exact = f"abs({column}) <= {2**24 if dtype == nw.Float32 else 2**53}"  # past it, ids have merged
        empty = f"{column} IS NULL OR isnan({column})"
        text = as_text(engine, column, dtype)
        return [
            Parser(
                f"CASE WHEN NOT isnan({column}) THEN {number} END",
                f"({empty} OR {exact} AND {column} = {number})",
            ),
            Parser(text, f"({empty} OR {exact})"),
        ]
    text = as_text(engine, column, dtype)
    parsers = _text_parsers(text, NESTED_ENTRY if column == "x" else NESTED)
    if dtype == nw.Binary:
        return [parsers[0], Parser(text)]  # bytes are never cleaned
    return parsers[-2:] if words else parsers


def as_text(engine: Engine, column: str, dtype: DType | type[DType]) -> str:
    """Return SQL for a value or list as text. A float that is a whole number loses its fraction."""
    if isinstance(dtype, nw.List | nw.Array):
        return engine.call("each", column, as_text(engine, "x", dtype.inner))
    if dtype == nw.Binary:
        digits = f"chr({ord(BYTES_MARK)}) || hex({column})"
        return f"nullif(coalesce({engine.call('try_utf8', column)}, {digits}), '')"
    if not dtype.is_float():
        return f"cast({column} AS string)"
    number = f"try_cast({column} AS bigint)"
    return (
        f"CASE WHEN isnan({column}) THEN NULL WHEN {column} = {number} THEN cast({number} AS string)"
        f" ELSE cast({column} AS string) END"
    )


def _text_parsers(cell: str, nested: str) -> list[Parser]:
    """List the parsers of text. Those of numbers come first, and the last two leave text.

    For each type the quick one, which cleans nothing, comes first.
    """
    number, real = f"try_cast({cell} AS bigint)", f"try_cast({cell} AS double)"
    digits = f"regexp_extract({cell}, '-?[0-9]+', 0)"
    is_whole = f"{matches(cell, f'({WHOLE})([.,]0+)?')} AND NOT {matches(cell, GROUPED)}"
    no_number, intact = matches(cell, EMPTY_AMONG_NUMBERS), f"NOT {matches(cell, f'{MANGLED}|{nested}')}"
    unclean = f"^{SPACE}|{SPACE}$|^(-?[0-9]+([.]0+|,[0-9]+)|{MANGLED}|{nested}|{EMPTY})$"

    def cleaned(empty: str) -> str:
        return (
            f"CASE WHEN {empty} THEN NULL WHEN {is_whole} THEN {digits}"
            f" WHEN {matches(cell, DECIMAL)} THEN replace({trimmed(cell)}, ',', '.') ELSE {trimmed(cell)} END"
        )

    dotted = f"{matches(cell, '-?[0-9]{1,3}|-?[1-9][0-9]{0,2}([.][0-9]{3})+')} OR {no_number}"
    exact = f"abs({real}) <= {2**53} AND {real} = try_cast({real} AS bigint)"
    parsers = [
        Parser(number, f"cast({number} AS string) = {cell}"),
        Parser(
            f"try_cast({digits} AS bigint)",
            f"{is_whole} AND try_cast({digits} AS bigint) IS NOT NULL OR {no_number}",
        ),
        Parser(
            f"try_cast({real} AS bigint)", f"{matches(cell, f'{WHOLE}|{EXPONENT}')} AND {intact} AND {exact}"
        ),
        Parser("NULL", f"({dotted}) AND NOT {matches(cell, '-?0[0-9]+')}", "dotted", ("dotted",), AMBIGUOUS),
        Parser(cleaned(no_number), f"{matches(cell, DECIMAL)} AND {intact} OR {no_number}"),
        Parser(cell, f"NOT rlike({cell}, '{unclean}')"),
        Parser(cleaned(matches(cell, EMPTY)), intact),
    ]
    return [replace(parser, fits=f"({cell} IS NULL OR {parser.fits})") for parser in parsers]


def _hex_parsers(cell: str) -> list[Parser]:
    digits = f"regexp_extract({cell}, '([0-9a-fA-F]+){SPACE}*$', 1)"
    empty = f"{cell} IS NULL OR {matches(cell, EMPTY)}"
    decimal = f"CASE WHEN NOT ({empty}) THEN conv({digits}, 16, 10) END"
    small, large = "(0[xX])?[0-7]?[0-9a-fA-F]{1,15}", "(0[xX])?[0-9a-fA-F]{1,16}"
    plain = f"({cell} IS NULL OR rlike({cell}, '^[0-9a-fA-F]{{1,15}}$'))"
    return [
        Parser(f"try_cast(conv({cell}, 16, 10) AS bigint)", plain),
        Parser(f"try_cast({decimal} AS bigint)", f"({empty} OR {matches(cell, small)})"),
        Parser(f"cast({decimal} AS string)", f"({empty} OR {matches(cell, large)})"),
    ]


def _for_each(engine: Engine, column: str, entry: Parser) -> Parser:
    misfits = engine.call("each", column, f"CASE WHEN {entry.fits} THEN 0 ELSE 1 END")
    fits = "true" if entry.fits == "true" else f"coalesce(array_max({misfits}), 0) = 0"
    return replace(entry, value=engine.call("each", column, entry.value), fits=fits)
