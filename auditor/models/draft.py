"""A first target file for a model, from its graph and a table of rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from auditor.core.documents import as_scalar
from auditor.core.errors import InputError, Problem
from auditor.core.files import path_from
from auditor.models.data.disclosure import is_identifier, public_statistics
from auditor.models.data.features import Feature, Statistics
from auditor.models.data.summary import feature_columns, to_csv
from auditor.models.sources.onnx.graph import Graph, read_graph
from auditor.models.sources.wiring import plain_name
from auditor.tables.sheets import Sheet, read_sheet

_LABELS = ("label", "target", "class", "y", "outcome")
_SENSITIVE = {
    "age",
    "disability",
    "ethnicity",
    "gender",
    "maritalstatus",
    "nationality",
    "race",
    "religion",
    "sex",
}


@dataclass(frozen=True)
class ColumnRoles:
    """Which columns the model takes, and which holds the true answer."""

    features: list[str]
    label: str | None = None
    inputs: list[str] = field(default_factory=list)
    """The lines of `inputs`, where the model seems to take encoded categories."""


def draft(
    model: Path,
    *,
    data: Path | None = None,
    training: Path | None = None,
    holdout: Path | None = None,
    label: str | None = None,
    out: Path = Path(),
) -> dict[Path, bytes]:
    """Return the contents of target.yaml and statistics.csv for a model.

    `data` only scores extraction, since the model may have been trained on it.
    """
    if data and (training or holdout):
        raise InputError(Problem("give either --data, or --training and --holdout"))
    graph, source = read_graph(model), data or training or holdout
    lines = [
        "# A draft: check each guess, then run `auditor check` on this file.",
        "kind: model",
        f"name: {as_scalar(model.stem)}  # guess: the model's file name",
        f"model: {as_scalar(path_from(out, model))}",
    ]
    if source:
        sheet = read_sheet(source, expected=[*_input_names(graph), *filter(None, [label])])
        guess = _guess_roles(graph, sheet, str(sheet.column(label).name) if label else None)
        statistics = public_statistics(sheet, guess.features, categorical=_text_columns(graph, sheet))
        origin = f"guess: the public knows these figures, computed from {as_scalar(source.name)}"
        if len(_columns_named_by_graph(graph, sheet)) < len(guess.features) and not guess.inputs:
            lines.append(
                "# guess: the model takes the features unscaled, in the order of the statistics' lines"
            )
    else:
        guess, statistics = ColumnRoles([], label), _blank_statistics(graph)
        origin = "to fill in: the published figures of each feature, in the model's order"
    lines.append(f"statistics: statistics.csv  # {origin}")
    if scored := data or holdout:
        lines.append(
            f"holdout: {as_scalar(path_from(out, scored))}" + ("  # only scores extraction" if data else "")
        )
    if training:
        lines.append(f"training: {as_scalar(path_from(out, training))}")
    else:
        lines.append(
            "# training: training.csv  # to test membership; holdout must then hold none of its rows"
        )
    if guess.label:
        lines.append(
            f"label: {as_scalar(guess.label)}"
            + ("" if label else "  # guess: a column that the model does not take")
        )
    else:
        lines.append(
            "# label: outcome  # the column of true answers; it shows whether the model is fed rightly"
        )
    if sensitive := [name for name in guess.features if plain_name(name) in _SENSITIVE]:
        lines.append(f"{'' if training else '# '}sensitive: {_listed(sensitive)}  # guess: from their names")
    lines += [
        *guess.inputs,
        "# guess: clients get all that the model gives, as often as they like. If they do not:",
        "# exposure:",
        "#   output: label",
        "#   query_limit: 1000",
    ]
    return {
        out / "target.yaml": "\n".join([*lines, ""]).encode(),
        out / "statistics.csv": to_csv(statistics).encode(),
    }


def _input_names(graph: Graph) -> list[str]:
    """Return the names in the graph's inputs that may be names of features."""
    names = [key.partition("=")[0] for tensor in graph.inputs for key in tensor.keys]
    return list(dict.fromkeys([*names, *(tensor.name for tensor in graph.inputs if tensor.width == 1)]))


def _columns_named_by_graph(graph: Graph, sheet: Sheet) -> list[str]:
    wanted = set(map(plain_name, _input_names(graph)))
    return [column for column in sheet.columns if plain_name(column) in wanted]


def _text_columns(graph: Graph, sheet: Sheet) -> list[str]:
    names = {tensor.name for tensor in graph.inputs if tensor.dtype.kind == "O"}
    names |= {key.partition("=")[0] for tensor in graph.inputs for key in tensor.keys if "=" in key}
    wanted = set(map(plain_name, names))
    return [column for column in sheet.columns if plain_name(column) in wanted]


def _guess_roles(graph: Graph, sheet: Sheet, label: str | None) -> ColumnRoles:
    columns, matched = feature_columns(sheet, label), _columns_named_by_graph(graph, sheet)
    if all(tensor.keys or tensor.width == 1 for tensor in graph.inputs) and (
        matched or len(graph.inputs) > 1
    ):
        for name in _input_names(graph):
            if plain_name(name) not in map(plain_name, matched):
                sheet.column(name)  # raises, with the nearest name
        spare = [name for name in columns if name not in matched and not _is_key(sheet, name)]
        return ColumnRoles(matched, label or _named_label(spare) or (spare[0] if len(spare) == 1 else None))
    width = sum(tensor.width or 0 for tensor in graph.inputs)
    columns = [name for name in columns if not is_identifier(sheet, name)]
    unkeyed = [name for name in columns if not _is_key(sheet, name)]
    answers = [label] if label else [named] if (named := _named_label(columns)) else [None, *columns[-1:]]
    for kept in (unkeyed, columns):
        for answer in answers:
            if guess := _roles_for_width(
                graph, sheet, [name for name in kept if name != answer], answer, width
            ):
                return guess
    raise sheet.error(
        f"the model takes {width:,} columns, which these {len(columns):,} do not make, even one-hot encoded; "
        "give a file with just its features and the --label, or none, and add `inputs` to the draft"
    )


def _roles_for_width(
    graph: Graph, sheet: Sheet, names: list[str], label: str | None, width: int
) -> ColumnRoles | None:
    """Return the guess under which these columns fill the model's width, plain or encoded; else None."""
    texts = {name: sorted(set(sheet.texts(name)) - {""}) for name in names if not sheet.is_numeric(name)}
    plain = not texts or any(tensor.dtype.kind == "O" for tensor in graph.inputs)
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
            f"{{feature: {as_scalar(name)}, one_hot: {_listed(own)}}}" for name, own in hot.items() if own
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


def _blank_statistics(graph: Graph) -> Statistics:
    names: list[str] = []
    for tensor in graph.inputs:
        numbered = [f"{tensor.name}_{place + 1}" for place in range(min(tensor.width or 1, 5000))]
        names += [key.partition("=")[0] for key in tensor.keys] or (
            [tensor.name] if tensor.width == 1 else numbered
        )
    return Statistics(tuple(map(Feature, dict.fromkeys(names))))


def _listed(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(as_scalar, texts))}]"
