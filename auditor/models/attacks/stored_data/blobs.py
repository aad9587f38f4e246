"""What a file holds as plain bytes, such as a pickled table: unpacked, then read as text and as numbers."""

import base64
import bz2
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.models.attacks.stored_data.constants import BINARY, Constant

MAX_UNPACKED = 32_000_000
"""Bytes from one file. Each is searched in several types and alignments."""
MAX_DEPTH = 4
MIN_RUN = 4
"""Fewer plausible numbers in a row are a chance reading of other bytes."""
FLOAT_SIZES, MAX_INTEGER = (1e-9, 1e13), 2**24

_DECOMPRESSORS: dict[tuple[bytes, ...], Any] = {
    (b"\x1f\x8b\x08", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"): partial(zlib.decompressobj, 47),
    (b"BZh",): bz2.BZ2Decompressor,
    (b"\xfd7zXZ",): partial(lzma.LZMADecompressor, memlimit=2**28),
}
_ZIP = b"PK\x03\x04"
_SEALED = (b"PAR1", b"ARROW1", b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"7z\xbc\xaf")
"""How Parquet, Feather, Zstandard, LZ4 and 7-Zip begin."""
_BASE64 = re.compile(rb"[A-Za-z0-9+/_-]{32,}(?:\r?\n[A-Za-z0-9+/_-]{32,})*")
_HEXADECIMAL = re.compile(rb"(?:[0-9a-fA-F]{2})+")
_PRINTABLE = re.compile(rb"[ -~]{12,}")


class _Sealed(Exception):
    """The bytes are packed in a way, or to a size, that cannot be searched."""


def read_blobs(constants: Iterable[Constant]) -> tuple[list[Constant], list[str]]:
    """Return the text and the numbers inside these constants, and the places that could not be unpacked."""
    found: list[Constant] = []
    sealed, room = [], MAX_UNPACKED
    for constant in constants:
        parts: dict[bool, list[bytes]] = {False: [], True: []}
        try:
            for content in _contents(constant):
                if (room := room - len(content)) < 0:
                    raise _Sealed
                parts[bool(BINARY.search(content))].append(content)
        except _Sealed:
            sealed.append(constant.place)
        # Parts are read together, since a vocabulary of hashes has thousands.
        for content in map(b"\n".join, parts.values()):
            found += (Constant(constant.place, each, unframed=True) for each in _readings(content))
    return found, sealed


def _contents(constant: Constant) -> Iterator[bytes]:
    """Yield the bytes that a constant holds. Bytes that the graph computes with are quantised weights."""
    if constant.is_text:
        yield from _encoded("\0".join(map(str, constant.values.ravel())).encode(), MAX_DEPTH)
    elif constant.values.dtype.char in "bB" and (constant.attribute or constant.readers <= {"Identity"}):
        yield from _unpacked(constant.values.tobytes(), MAX_DEPTH)


def _encoded(text: bytes, depth: int) -> Iterator[bytes]:
    """Yield what a text holds in Base64 or in hexadecimal digits."""
    for match in _BASE64.findall(text):
        digits = b"".join(match.split())
        if _HEXADECIMAL.fullmatch(digits):
            yield from _unpacked(bytes.fromhex(digits.decode()), depth - 1)
        else:
            whole = digits[:-1] if len(digits) % 4 == 1 else digits
            yield from _unpacked(base64.urlsafe_b64decode(whole + b"=="), depth - 1)


def _unpacked(content: bytes, depth: int) -> Iterator[bytes]:
    """Yield the bytes themselves, or else those that are packed in them."""
    if content.startswith(_SEALED) or len(content) > MAX_UNPACKED:
        raise _Sealed
    packed = False
    for member in _members(content):
        if depth <= 0:
            raise _Sealed
        packed = True
        yield from _unpacked(member, depth - 1)
    if not packed:
        yield content
        yield from _encoded(content, depth) if depth > 0 and not BINARY.search(content) else ()


def _members(content: bytes) -> Iterator[bytes]:
    """Yield the files in an archive, or a compressed stream's content. None is read far past the limit."""
    try:
        if content.startswith(_ZIP):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                yield from (archive.open(each).read(MAX_UNPACKED + 1) for each in archive.infolist())
        for starts, decompressor in _DECOMPRESSORS.items():
            if content.startswith(starts):
                yield decompressor().decompress(content, MAX_UNPACKED + 1)
    except (zipfile.BadZipFile, RuntimeError, ValueError, OSError, EOFError, zlib.error, lzma.LZMAError):
        if content.startswith(_ZIP):  # the other starts are short enough to occur by chance
            raise _Sealed from None


def _readings(content: bytes) -> Iterator[NDArray[Any]]:
    """Yield the bytes' text, and their numbers in each usual type and alignment."""
    binary = BINARY.search(content)
    if lines := _PRINTABLE.findall(content) if binary else content.splitlines():
        yield np.array([line.decode(errors="replace") for line in lines], object)
    for kind in map(np.dtype, ("<f4", "<f8", "<i4", "<i8") if binary else ()):
        for offset in range(min(kind.itemsize, len(content))):
            values = np.frombuffer(content, kind, (len(content) - offset) // kind.itemsize, offset)
            with np.errstate(invalid="ignore"):
                numbers = values.astype(float)
            sizes = abs(numbers)
            least, most = FLOAT_SIZES if kind.kind == "f" else (0, MAX_INTEGER)
            runs = runs_of(~((sizes > most) | ((sizes > 0) & (sizes < least))), MIN_RUN)
            if runs:
                yield np.concatenate([numbers[run] for run in runs])


def runs_of(mask: NDArray[np.bool_], least: int) -> Sequence[slice]:
    """Return the stretches of at least `least` true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return [slice(*each) for each in edges[edges[:, 1] - edges[:, 0] >= least]]
