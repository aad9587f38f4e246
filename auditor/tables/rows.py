"""The rows of delimited text. Every line is a row, a heading, a total or empty, or else an error.

Regular blocks, in which each line is one whole row, go to Arrow's CSV parser. Others are split line by line.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from auditor.core.errors import InputError, Problem
from auditor.tables.cells import open_quote, split_lines
from auditor.tables.layout import Layout
from auditor.tables.text import MAX_LINE, Block, Text
from auditor.tables.totals import is_total

LINE = "line"
MAX_REPEAT = 1000
"""RE2 repeats a pattern at most this often."""
HEADER_NAMES = 20
"""A line that starts with one of the header's first names gets a closer look."""
MAX_REGULAR = 500_000
"""At four bytes for a character, a line of such a block fits DuckDB's limit of 2 MB."""


def row_schema(layout: Layout) -> pa.Schema:
    """Return the columns of `read_rows`: the cells as c0, c1 and so on, and each row's line."""
    return pa.schema([*((f"c{at}", pa.string()) for at in range(len(layout.columns))), (LINE, pa.int64())])


def read_rows(text: Text, layout: Layout, *, totals: bool = True) -> Iterator[pa.Table]:
    """Yield batches of stripped cells. With `totals`, a last row that adds up the others is no row."""
    held = None
    for batch in _batches(text, layout):
        if held:
            yield held
        held = batch
    if held:
        *cells, line = held.slice(len(held) - 1).to_pylist()[0].values()
        dropped = totals and is_total(cells, _batches(text, layout), text.path, line)
        yield held.slice(0, len(held) - dropped)


def count_plain_rows(text: Text, layout: Layout) -> int | None:
    """Count the rows of a file that any CSV parser reads rightly as it lies; None for any other."""
    rows, last = 0, None
    if text.content or layout.skip > 1 or len(layout.columns) == 1 or '"' in "".join(layout.columns):
        return None
    for block in _body(text, layout):
        if not block.verbatim or (block.text.strip("\n") and not _is_regular(block, layout)):
            return None
        if body := block.text.rstrip("\n"):
            count = block.breaks - (len(block.text) - len(body)) + 1
            rows, last = rows + count, (body[body.rfind("\n") + 1 :], block.line + count - 1)
    for line in split_lines(last[0], layout.delimiter, last[1]) if last else ():
        if is_total(line.cells, _batches(text, layout), text.path, line.number):
            return None
    return rows


def _body(text: Text, layout: Layout) -> Iterator[Block]:
    """Yield the blocks below the header, joined where a quoted cell may run from one into the next."""
    held = None
    for block in text.blocks():
        if above := min(max(layout.skip + 1 - block.line, 0), block.breaks + 1):
            rest = "".join(block.text.split("\n", above)[above:])
            block = replace(block, text=rest, line=block.line + above, breaks=rest.count("\n"))
        if held:
            block = Block(held.text + block.text, held.line, held.breaks + block.breaks, block.verbatim)
        held = block if len(block.text) < MAX_LINE and open_quote(block.text, layout.delimiter) else None
        if not held:
            yield block
    if held:
        yield held


def _batches(text: Text, layout: Layout) -> Iterator[pa.Table]:
    schema = row_schema(layout)
    for block in _body(text, layout):
        if _is_regular(block, layout):
            data = block.text.rstrip("\n").encode() + b"\n"
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(column_names=schema.names[:-1], block_size=len(data), use_threads=False),
                csv.ParseOptions(delimiter=layout.delimiter),
                csv.ConvertOptions(column_types=schema),
            )
            cells = map(pc.utf8_trim_whitespace, table.columns)
            yield pa.table([*cells, block.line + np.arange(len(table))], schema=schema)
        elif rows := list(_irregular_rows(block, layout, text.path)):
            yield pa.table(list(zip(*rows, strict=True)), schema=schema)


def _is_regular(block: Block, layout: Layout) -> bool:
    """Tell whether each line, but for empty ones at the end, is one row with plain or well-quoted cells."""
    delimiter, width, body = layout.delimiter, len(layout.columns), block.text.rstrip("\n") + "\n"
    if len(delimiter.encode()) > 1 or delimiter == " " or len(body) > MAX_REGULAR or "\ufeff" in body:
        return False
    glue, text = f"\\x{ord(delimiter):02x}", pa.scalar("\n" + body)
    first_names = [name for cells in layout.headings[-1:] for name in cells[:HEADER_NAMES]]
    names = [re.escape(name) for name in first_names if 0 < len(name) < 200]
    header = f'|(?:{"|".join(names)})[ "]*[{glue}\\n]' if names else ""
    if pc.match_substring_regex(text, f'(?i)\\n[ "{glue}]*(?:\\n{header})').as_py():
        return False  # an empty row, or what may be the header again
    if '"' not in body:
        skeleton = body.encode().translate(None, bytes(set(range(256)) - set(f"{delimiter}\n".encode())))
        return skeleton == (delimiter * (width - 1) + "\n").encode() * (len(skeleton) // width)
    cell = f'(?:"(?:[^"\\n]|"")*"| *(?:[^" \\n{glue}][^\\n{glue}]*)?)'
    rows = f"\\A\\n(?:{cell}(?:{glue}{cell}){{{width - 1}}}\\n)*\\z"
    return width <= MAX_REPEAT and bool(pc.match_substring_regex(text, rows).as_py())


def _irregular_rows(block: Block, layout: Layout, path: Path) -> Iterator[list[str | int]]:
    width = len(layout.columns)
    named = max((place for place, name in enumerate(layout.columns, 1) if name), default=0)
    headings = [list(map(_comparable, cells)) for cells in layout.headings]
    starts = {cell for cells in headings for cell in cells}
    for line in split_lines(block.text, layout.delimiter, block.line):
        cells, cause = line.cells, line.fault
        if _comparable(cells[0]) in starts:
            if (own := list(map(_comparable, cells))) in headings:
                continue
            if sorted(own) == sorted(headings[-1]):
                cause = "a second header has the columns in another order"
        if not cause and (len(cells) < named or any(cells[width:])):
            hint = "is it cut off, or a note?" if len(cells) < named else "is a quotation mark missing?"
            cause = f"expected {named} cells and found {len(cells)}; {hint}"
        if cause:
            raise InputError(Problem(cause, path, line.number))
        yield [*cells[:width], *[""] * (width - len(cells)), line.number]


def _comparable(cell: str) -> str:
    """Return a heading's cell without its case, or the byte-order mark of a file that was appended."""
    return cell.lstrip("\ufeff").strip('"').lower()
