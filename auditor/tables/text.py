"""Bytes as blocks of whole lines, whatever their encoding and line ends."""

import codecs
import re
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from io import BytesIO, IncrementalNewlineDecoder
from pathlib import Path

from auditor.core.errors import InputError, Problem
from auditor.tables.formats import open_bytes

MAX_LINE = 5_000_000
BLOCK_BYTES = 1 << 18
ENCODINGS = ("utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be")


@dataclass(frozen=True)
class Block:
    """Consecutive lines. Each ends in a line feed, but for the file's last."""

    text: str
    line: int
    """The number of the first line."""
    breaks: int
    """The number of line feeds."""
    verbatim: bool
    """So far the file is UTF-8 with only LF or only CRLF, which query engines read as it is."""


@dataclass(frozen=True)
class Text:
    """A text file, or the `content` that stands for a sheet of the workbook at this path."""

    path: Path
    content: bytes | None = None

    def blocks(self) -> Iterator[Block]:
        """Yield the text in blocks of whole lines, and refuse a line past the limit."""
        rest, line, verbatim = "", 1, False
        newlines = IncrementalNewlineDecoder(None, translate=True)
        for piece, encoding in self._decoded():
            text = rest + newlines.decode(piece, final=not encoding)
            if not text.isascii() and (bad := re.search("[\ud800-\udfff]", text)):
                cause = (
                    "this line is damaged, or in another encoding than those above; save the file as UTF-8"
                )
                raise InputError(Problem(cause, self.path, line + text.count("\n", 0, bad.start())))
            if len(text) > MAX_LINE and text.find("\n", 0, MAX_LINE + 1) < 0:
                cause = f"a line is longer than the limit of {MAX_LINE:,} characters"
                raise InputError(Problem(cause, self.path, line))
            end = text.rfind("\n") + 1 if encoding else len(text)
            verbatim = encoding.startswith(("ascii", "utf-8")) if encoding else verbatim
            if end:
                breaks = text.count("\n")
                yield Block(text[:end], line, breaks, verbatim and newlines.newlines in (None, "\n", "\r\n"))
                line += breaks
            rest = text[end:]

    def _decoded(self) -> Iterator[tuple[str, str]]:
        """Yield pieces with their encoding, which is '' for the last. A bad byte becomes a surrogate."""
        encoding, decoder = "ascii", codecs.getincrementaldecoder("ascii")()
        with open_bytes(self.path) if self.content is None else nullcontext(BytesIO(self.content)) as file:
            try:
                while raw := file.read(BLOCK_BYTES) + file.readline(1000):  # not to end within a character
                    if encoding == "ascii" and (not raw.isascii() or b"\0" in raw):
                        encoding = self._encoding(raw)
                        decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
                    yield decoder.decode(raw), encoding
                yield decoder.decode(b"", final=True), ""
            except UnicodeError:
                raise InputError(Problem("the UTF-16 text is damaged or cut off", self.path)) from None

    def _encoding(self, raw: bytes) -> str:
        """Name the encoding of the first bytes that are not ASCII."""
        import chardet

        start = len(raw) - len(raw.lstrip(bytes(range(1, 128))))
        found = chardet.detect(raw[start - start % 64 :][:4096], include_encodings=ENCODINGS)["encoding"]
        if found is None:
            raise InputError(Problem("this is neither text, Parquet nor a workbook", self.path))
        return found.lower()
