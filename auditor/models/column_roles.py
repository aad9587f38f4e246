"""Guess which columns of a table a model takes, how they are encoded, and which holds the true answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from auditor.core.documents import as_scalar
from auditor.models.data.disclosure import is_identifier
from auditor.models.data.summary import feature_columns
from auditor.models.sources.protocol import Tensor
from auditor.models.sources.wiring import plain_name
from auditor.tables.sheets import Sheet

_LABELS = ("label", "target", "class", "y", "outcome")


@dataclass(frozen=True)
class ColumnRoles:
    """Which columns the model takes, and which holds the true answer."""

    features: list[str]
    label: str | None = None
    inputs: list[str] = field(default_factory=list)
    """The lines of `inputs`, where the model seems to take encoded categories."""
    by_name: bool = False
    """The model names its features, so their order does not matter."""


def input_names(tensors: Sequence[Tensor]) -> list[str]:
    """Return the names in the model's inputs that may be names of features."""
    names = [key.partition("=")[0] for tensor in tensors for key in tensor.keys]
    return list(dict.fromkeys([*names, *(tensor.name for tensor in tensors if tensor.width == 1)]))


def _columns_named_by_model(tensors: Sequence[Tensor], sheet: Sheet) -> list[str]:
    wanted = set(map(plain_name, input_names(tensors)))
    return [column for column in sheet.columns if plain_name(column) in wanted]


def text_columns(tensors: Sequence[Tensor], sheet: Sheet) -> list[str]:
    """Return the columns that the model takes as text."""
    names = {tensor.name for tensor in tensors if tensor.dtype.kind == "O"}
    names |= {key.partition("=")[0] for tensor in tensors for key in tensor.keys if "=" in key}
    wanted = set(map(plain_name, names))
    return [column for column in sheet.columns if plain_name(column) in wanted]


def guess_roles(
    tensors: Sequence[Tensor], sheet: Sheet, label: str | None, person: str | None
) -> ColumnRoles:
    """Return the columns that fit the model's inputs, by their names or else by their number."""
    columns = [name for name in feature_columns(sheet, label) if name != person]
    matched = _columns_named_by_model(tensors, sheet)
    if all(tensor.keys or tensor.width == 1 for tensor in tensors) and (matched or len(tensors) > 1):
        for name in input_names(tensors):
            if plain_name(name) not in map(plain_name, matched):
                sheet.column(name)  # raises, with the nearest name
        spare = [name for name in columns if name not in matched and not _is_key(sheet, name)]
        label = label or _named_label(spare) or (spare[0] if len(spare) == 1 else None)
        return ColumnRoles(matched, label, by_name=True)
    width = sum(tensor.width or 0 for tensor in tensors)
    columns = [name for name in columns if not is_identifier(sheet, name)]
    unkeyed = [name for name in columns if not _is_key(sheet, name)]
    answers = [label] if label else [named] if (named := _named_label(columns)) else [None, *columns[-1:]]
    for kept in (unkeyed, columns):
        for answer in answers:
            names = [name for name in kept if name != answer]
            if guess := _roles_for_width(tensors, sheet, names, answer, width):
                return guess
    raise sheet.error(
        f"the model takes {width:,} columns, which these {len(columns):,} do not make, even one-hot encoded; "
        "give a file with just its features and the --label, or none, and add `inputs` to the draft"
    )


def _roles_for_width(
    tensors: Sequence[Tensor], sheet: Sheet, names: list[str], label: str | None, width: int
) -> ColumnRoles | None:
    """Return the guess under which these columns fill the model's width, plain or encoded; else None."""
    texts = {name: sorted(set(sheet.texts(name)) - {""}) for name in names if not sheet.is_numeric(name)}
    plain = not texts or any(tensor.dtype.kind == "O" for tensor in tensors)
    if width in (0, len(names)) and plain:
        return ColumnRoles(names, label)
    if width == len(names):
        how = "categories are numbered in sorted order"
        codes = {
            n: ", ".join(f"{as_scalar(c)}: {code}" for code, c in enumerate(own)) for n, own in texts.items()
        }
        endings = {name: f", codes: {{{listing}}}" for name, listing in codes.items()}
        entries = [f"{{feature: {as_scalar(name)}{endings.get(name, '')}}}" for name in names]
    elif (dropped := len(names) + sum(len(own) - 1 for own in texts.values()) - width) in (0, len(texts)):
        how = "the numbers come first, then one column for each category, as from pandas.get_dummies"
        entries = [f"{{feature: {as_scalar(name)}}}" for name in names if name not in texts]
        hot = {name: own[bool(dropped) :] for name, own in texts.items()}
        entries += [
            f"{{feature: {as_scalar(name)}, one_hot: {yaml_list(own)}}}" for name, own in hot.items() if own
        ]
    else:
        return None
    heading = [
        f"# guess: {how}.",
        "# Add `center` and `scale` where a number is scaled outside the model.",
        "inputs:",
    ]
    return ColumnRoles(names, label, [*heading, *(f"  - {entry}" for entry in entries)])


def _named_label(columns: Sequence[str]) -> str | None:
    return next((column for name in _LABELS for column in columns if plain_name(column) == name), None)


def _is_key(sheet: Sheet, name: str) -> bool:
    named = re.search(r"(?i:^(id|index|row.?number)$|[\W_]id$)|[a-z]I[dD]$", name)
    return bool(named and sheet.column(name).is_unique) or is_identifier(sheet, name)


def yaml_list(texts: Sequence[str]) -> str:
    """Return texts as a YAML list on one line."""
    return f"[{', '.join(map(as_scalar, texts))}]"
