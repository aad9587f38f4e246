"""Bytes as blocks of whole lines, whatever their encoding and line ends."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

from auditor.core.errors import InputError, Problem
from auditor.tables.formats import open_bytes

MAX_LINE = 5_000_000
BLOCK_BYTES = 1 << 18
ENCODING_BYTES = 50_000_000
"""A file that starts with this much ASCII is taken for UTF-8."""
SAMPLE_BYTES = 4096
WESTERN = "cp1252"
ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *(f"cp{page}" for page in (932, 949, *range(1250, 1258))),
    *("gb18030", "big5hkscs"),
)
"""Unicode, and the code pages in which Windows saves text. 932 is Shift-JIS."""
CHANCE_LEAD, CLEAR_LEAD = 2, 3.5
"""On a few Western names, another code page often scores up to twice as high, and rarely three times."""
MIN_CONFIDENCE = 0.015
"""chardet gives a table's few words about 0.02 to 0.1 in the right code page, and less in a wrong one."""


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
        """Yield the text in blocks of whole lines, and refuse a line that is damaged or past the limit."""
        line = 1
        with self._open() as raw, TextIOWrapper(raw, self.encoding, "surrogateescape") as file:
            try:
                while text := file.read(BLOCK_BYTES) + file.readline(MAX_LINE + 1):
                    self._check(text, line)
                    verbatim = self.encoding.startswith("utf-8") and file.newlines in (None, "\n", "\r\n")
                    yield (block := Block(text, line, text.count("\n"), verbatim))
                    line += block.breaks
            except UnicodeError:
                raise InputError(Problem("the UTF-16 text is damaged or cut off", self.path)) from None

    def _check(self, text: str, line: int) -> None:
        # A bad byte has become a surrogate, and a letter of UTF-8 within Windows-1252 a pair such as "Ã¶".
        damage = "[\ud800-\udfff]" + ("" if self.encoding.startswith("utf") else "|[ÃĂ][\xa0-\xbf]")
        if not text.isascii() and (bad := re.search(damage, text)):
            cause = "this line is damaged, or in another encoding than the others; save the file as UTF-8"
            raise InputError(Problem(cause, self.path, line + text.count("\n", 0, bad.start())))
        if len(text) > MAX_LINE and len(text.rstrip("\n").rpartition("\n")[2]) > MAX_LINE:
            cause = f"a line is longer than the limit of {MAX_LINE:,} characters"
            raise InputError(Problem(cause, self.path, line + text.rstrip("\n").count("\n")))

    def _open(self) -> AbstractContextManager[Any]:
        return open_bytes(self.path) if self.content is None else nullcontext(BytesIO(self.content))

    @cached_property
    def encoding(self) -> str:
        """The encoding of the first bytes that are not ASCII."""
        with self._open() as file:
            while (raw := file.read(BLOCK_BYTES)).isascii() and b"\0" not in raw:
                if not raw or file.tell() > ENCODING_BYTES:
                    return "utf-8"
            raw += file.read(4096)
        return _detected(raw, self.path)


def _detected(raw: bytes, path: Path) -> str:
    """Return chardet's choice. Another code page must clearly beat Windows-1252, and then all its rivals."""
    import chardet

    if b"\0" not in raw:  # digits and English headers would drown the few letters that tell code pages apart
        raw = b" ".join(word for word in dict.fromkeys(re.findall(rb"[@-\xff]+", raw)) if not word.isascii())
    raw = raw[:SAMPLE_BYTES]
    found = chardet.detect_all(raw, ignore_threshold=True, include_encodings=ENCODINGS, compat_names=False)
    best, score = found[0]["encoding"], found[0]["confidence"]
    if best is None:
        raise InputError(Problem("this is neither text, Parquet nor a workbook", path))
    if best.startswith("utf"):
        return best

    def readings(lead: float) -> set[str]:
        """Return the texts of those encodings that the best does not beat by this factor."""
        close = (each["encoding"] or best for each in found if each["confidence"] * lead >= score)
        return {raw.decode(name, "replace") for name in close}

    # A lone letter such as é, or letters that stand in no word, fit many a language.
    words = b" ".join(word for word in raw.split() if len(word) > 1).decode(best, "replace")
    letters = {each for each in words if each.isalpha() and not each.isascii()}
    western = raw.decode(WESTERN, "replace")
    if len(letters) < 2 or western in readings(CHANCE_LEAD):
        return WESTERN
    if western in readings(CLEAR_LEAD) or len(readings(CHANCE_LEAD)) > 1 or score < MIN_CONFIDENCE:
        cause = f"the text is not UTF-8, and too few letters show its encoding (perhaps {best})"
        raise InputError(Problem(f"{cause}; save the file as UTF-8", path))
    return best
