"""From raw values to rows, as the systems in production do it."""

from __future__ import annotations

import hashlib
import re
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING

import farmhash
import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from siphash24 import siphash24

from auditor.stats.intervals import Ints
from auditor.traces.io.ids import canonical, id_bytes

if TYPE_CHECKING:
    from auditor.traces.table_spec import HashSpec


BATCH = 1 << 16
"""Values that are Python strings at one time, which bounds memory."""
UNLISTED = -1
"""The row of a value that a lookup without a `default` does not list."""


def hash_values(spec: HashSpec, values: pa.Array, period: int = 0, lookup: pa.Table | None = None) -> Ints:
    """Return the row of each value, which is an integer or text and not null.

    `lookup` is the table's `TableAccesses.lookup`, and `period` counts the rotations of the secret. Raises
    ValueError, without quoting a value, if the scheme cannot take them.
    """
    size = table_size(spec, lookup)
    if lookup is not None:
        return _look_up(spec, values, period, lookup)
    if spec.scheme in ("modulo", "shift"):
        return (_remainders(values, spec.divisor, size) + shift_of(spec, period)) % size
    rows = np.empty(len(values), np.int64)
    hashed, masked = _text_hash(spec, period), spec.mask is not None
    for first in range(0, len(values), BATCH):
        texts = pc.cast(values[first : first + BATCH], pa.large_string()).to_pylist()
        rows[first : first + BATCH] = [
            hashed(spec.prefix + text) % (size - masked) + masked for text in texts
        ]
    if spec.mask is not None:
        rows[np.asarray(pc.equal(pc.cast(values, pa.large_string()), canonical(spec.mask)))] = 0
    return rows


def table_size(spec: HashSpec, lookup: pa.Table | None = None) -> int:
    """Return the number of rows of a hashed table."""
    if spec.size is not None:
        return spec.size
    assert lookup is not None
    return max(int(pc.max(lookup["row"]).as_py()), spec.default or 0) + 1


def shift_of(spec: HashSpec, period: int = 0) -> int:
    """Return what `modulo` or `shift` adds to a value, within the table's size."""
    return _key(spec, period)[0] % table_size(spec) if spec.scheme == "shift" else 0


def _key(spec: HashSpec, period: int) -> tuple[int, ...]:
    """Return the key of a period. Later keys are unknown, so stand-ins are derived from the first."""
    key = spec.secret() or (0,)
    if not period:
        return key
    return struct.unpack("<QQ", hashlib.blake2b(f"{period}:{key}".encode(), digest_size=16).digest())


def _remainders(values: pa.Array, divisor: int, size: int) -> Ints:
    if pa.types.is_integer(values.type):
        return np.asarray(values, np.int64) // divisor % size
    rows = (_parse_integer(text) // divisor % size for text in values.to_pylist())
    return np.fromiter(rows, np.int64, len(values))


def _parse_integer(text: str, bits: int = 4000) -> int:
    if not re.fullmatch("[-+]?[0-9]{1,1000}", text) or not -(2 ** (bits - 1)) <= int(text) < 2 ** (bits - 1):
        raise ValueError(
            "this hash takes whole numbers, and some values are not; for hex ids add `parse: hex`"
        )
    return int(text)


def _text_hash(spec: HashSpec, period: int) -> Callable[[str], int]:
    if spec.scheme == "farmhash":
        return lambda text: farmhash.fingerprint64(id_bytes(text))
    if spec.scheme == "siphash":
        words = _key(spec, period)
        key = struct.pack("<QQ", words[0] % 2**64, words[-1] % 2**64)
        return lambda text: siphash24(id_bytes(text), key=key).intdigest() % 2**64
    variants: dict[str, Callable[[str], int]] = {
        "sklearn": lambda text: abs(mmh3.hash(id_bytes(text), 0)),
        "spark": lambda text: mmh3.hash(id_bytes(text), 42),
        "spark_int": lambda text: mmh3.hash(struct.pack("<i", _parse_integer(text, 32)), 42),
        "spark_long": lambda text: mmh3.hash(struct.pack("<q", _parse_integer(text, 64)), 42),
    }
    return variants[spec.variant or "sklearn"]


def _look_up(spec: HashSpec, values: pa.Array, period: int, lookup: pa.Table) -> Ints:
    listed = lookup["value"]
    if listed.type != values.type:
        listed, values = pc.cast(listed, pa.large_string()), pc.cast(values, pa.large_string())
    places = np.asarray(pc.index_in(values, value_set=listed).fill_null(len(listed)))
    rows: Ints = np.append(np.asarray(lookup["row"]), UNLISTED if spec.default is None else spec.default)
    if period:  # a rotated lookup is a fresh permutation of the same rows
        used, which = np.unique(rows, return_inverse=True)
        real = used != UNLISTED
        used[real] = np.random.default_rng(period).permutation(used[real])
        rows = used[which]
    return np.take(rows, places)
