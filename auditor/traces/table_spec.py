"""One table of a trace's target file, with its hash."""

import os
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, Secret, StringConstraints, model_validator

from auditor.core.records import LocalFile, Record

MAX_ROWS = 2**40
"""Leaves room in 64 bits for the period of a rotating key."""


def _as_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else value


def as_list(value: object) -> object:
    """Wrap a single value in a list, so that a key may hold either."""
    return value if isinstance(value, list | tuple) else [value]


def _as_key(key: object) -> object:
    if isinstance(key, Secret):
        return key
    words = list(key) if isinstance(key, list | tuple) else [key]
    if len(words) not in (1, 2) or any(isinstance(w, bool) or not isinstance(w, int) for w in words):
        raise ValueError("expected a whole number, or a pair [k0, k1]")
    return tuple(words)


Cell = Annotated[str, BeforeValidator(_as_cell)]
"""A value as the trace spells it; '' is the empty cell."""
Cells = Annotated[tuple[Cell, ...], BeforeValidator(as_list, json_schema_input_type=list[object] | object)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
Size = Annotated[int, Field(ge=1, le=MAX_ROWS)]
HashKey = Annotated[Secret[tuple[int, ...]], BeforeValidator(_as_key, json_schema_input_type=int | list[int])]


class HashSpec(Record):
    """How a raw value becomes a row."""

    scheme: Literal["modulo", "shift", "farmhash", "siphash", "murmur3", "lookup"]
    size: Size | None = None
    """The table's number of rows. For `lookup` the default is one more than the file's largest row."""
    divisor: Size = 1
    """For `modulo`: the value is first divided by this and rounded down, as for a quotient table."""
    key: HashKey | None = None
    """For `shift` a number; for `siphash` [k0, k1], or one number that stands for both."""
    key_env: str | None = None
    """The environment variable that holds the key."""
    file: LocalFile | None = None
    """For `lookup`: a table with the columns value and row."""
    default: Annotated[int, Field(ge=0, lt=MAX_ROWS)] | None = None
    """For `lookup`: the row of values that the file does not list."""
    variant: Literal["sklearn", "spark", "spark_int", "spark_long"] | None = None
    """For `murmur3`; the default is `sklearn`."""
    prefix: str = ""
    """Text put before the value, such as `brand=` for a FeatureHasher."""
    mask: Cell | None = None
    """The value that alone gets row 0, as Keras' `mask_value`."""
    rotate_days: Annotated[float, Field(ge=0.01, le=36500)] | None = None
    """The secret is replaced by a fresh one after this many days, counted from the first event."""
    public: bool = False
    """For `shift` and `lookup`: outsiders can work out the mapping, so it is attacked as a known hash."""

    @property
    def keyed(self) -> bool:
        """The mapping is a secret."""
        return self.scheme in ("shift", "siphash", "lookup") and not self.public

    def secret(self) -> tuple[int, ...] | None:
        """Return the words of the key, from the file or the environment; None where neither is named."""
        if self.key_env is None:
            return None if self.key is None else self.key.get_secret_value()
        text = os.environ.get(self.key_env, "").strip("[]() \n").replace(",", " ")
        try:
            words = tuple(int(word, 16 if "x" in word.lower() else 10) for word in text.split())
        except ValueError:
            words = ()
        if not 1 <= len(words) <= (2 if self.scheme == "siphash" else 1):
            raise ValueError("the environment variable is not set, or does not hold a key for this scheme")
        return words

    @model_validator(mode="after")
    def _fits_scheme(self) -> Self:
        text_hashes = ("farmhash", "siphash", "murmur3")
        schemes = {
            "key": ("shift", "siphash"),
            "key_env": ("shift", "siphash"),
            "divisor": ("modulo",),
            "file": ("lookup",),
            "default": ("lookup",),
            "variant": ("murmur3",),
            "prefix": text_hashes,
            "mask": text_hashes,
            "rotate_days": ("shift", "siphash", "lookup"),
            "public": ("shift", "lookup"),
        }
        for name, allowed in schemes.items():
            if getattr(self, name) != HashSpec.model_fields[name].default and self.scheme not in allowed:
                raise ValueError(f"`{name}` belongs to {', '.join(allowed)}, not to {self.scheme}")
        if (needed := "file" if self.scheme == "lookup" else "size") and getattr(self, needed) is None:
            raise ValueError(f"{self.scheme} needs `{needed}`")
        if self.key is not None and self.key_env is not None:
            raise ValueError("give `key` or `key_env`, not both")
        if self.scheme == "shift" and self.key is not None and len(self.key.get_secret_value()) != 1:
            raise ValueError("the key of shift is one number")
        if self.public and self.rotate_days:
            raise ValueError("a `public` hash has no secret to rotate")
        if self.mask is not None and self.size == 1:
            raise ValueError("a table with a `mask` needs at least two rows")
        return self


class TableSpec(Record):
    """An embedding table that says something about the user."""

    role: Literal["static", "dynamic"]
    """static: who the user is. dynamic: what the user does."""
    columns: Names = ()
    """The columns that feed it; the default is the one of its own name."""
    separator: Annotated[str, StringConstraints(min_length=1)] | None = None
    """Splits a cell into a list, oldest first."""
    padding: Cells = ()
    """A value that is no access."""
    parse: Literal["hex"] | None = None
    hash: HashSpec | None = None
    size: Size | None = None
    """The number of rows of a table without a hash, where the trace holds rows."""
    prior: LocalFile | None = None
    """What the attacker knows: a table with the columns value and count."""
    protection: Literal["none", "oram", "linear_scan", "dhe"] = "none"
    recorded: Literal["logical", "physical"] = "logical"
    """logical: what the model asked for. physical: what the storage saw, beneath the protection."""
    leaves: Size | None = None
    """The number of leaves of a tree ORAM that was recorded physically."""
    pad_to: Size | None = None
    """Every query reads this many rows. It hides something only together with a `protection`."""
    feature: str | None = None
    """Tables with one `feature` encode the same values. The default is the table's own name."""
    shares: str | None = None
    """Another table that is the same rows in memory, such as a history and a candidate in one layer."""
    row_bytes: Annotated[int, Field(ge=1, le=2**30)] | None = None
    merge: dict[Cell, Cells] = {}
    """For a static table: each new value, with the old ones that it replaces."""
    keep: Cells | None = None
    """For a static table: values that are neither here nor in `merge` all share one row."""
    drop: bool = False
    """The model no longer reads this table. Its column can still be a sensitive attribute."""

    @property
    def hides_rows(self) -> bool:
        """A protection is declared over a logical trace, so the audit shows every read as the same row."""
        return self.protection != "none" and self.recorded == "logical"

    @property
    def physical(self) -> bool:
        """The trace holds what a protection read in place of the table's rows."""
        return self.protection != "none" and self.recorded == "physical"

    @property
    def read_as(self) -> Literal["static", "dynamic"]:
        """The table's role, except that physical reads differ from query to query as dynamic ones do."""
        return "dynamic" if self.physical else self.role

    @model_validator(mode="after")
    def _fits_role(self) -> Self:
        if (self.merge or self.keep is not None) and self.role != "static":
            raise ValueError("`merge` and `keep` belong to static tables")
        merged = [value for new, old in self.merge.items() for value in {new, *old}]
        if len(merged) != len(set(merged)):
            raise ValueError("`merge` names a value in two groups")
        if self.leaves and self.protection != "oram":
            raise ValueError("`leaves` belongs to `protection: oram`")
        if self.hash and self.size:
            raise ValueError("give the size of a hashed table in its `hash`")
        return self
