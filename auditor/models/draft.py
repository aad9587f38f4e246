"""A first target file for a model, from its graph and a table of rows."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from auditor.core.documents import as_scalar
from auditor.core.errors import InputError, Problem
from auditor.core.files import path_from
from auditor.models.column_roles import ColumnRoles, guess_roles, input_names, text_columns, yaml_list
from auditor.models.data.disclosure import public_statistics
from auditor.models.data.features import Feature, Statistics
from auditor.models.data.summary import to_csv
from auditor.models.sources.onnx.codes import listed_codes
from auditor.models.sources.onnx.graph import Graph, read_graph
from auditor.models.sources.protocol import Tensor
from auditor.models.sources.wiring import plain_name, wire
from auditor.models.target import Access
from auditor.tables.sheets import Sheet, read_sheet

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


@dataclass(frozen=True, kw_only=True)
class DraftOptions:
    """What the user says of a model, beside its file."""

    data: Path | None = None
    """Rows that only score extraction, since the model may have been trained on them."""
    training: Path | None = None
    holdout: Path | None = None
    label: str | None = None
    person: str | None = None
    categorical: tuple[str, ...] = ()
    threshold: float | None = None
    access: Access | None = None


@dataclass(frozen=True)
class DraftedModel:
    """What a model's file or server says of it."""

    name: str
    lines: Sequence[str]
    """The target's `model` key."""
    tensors: Sequence[Tensor]
    graph: Graph | None = None


def draft(path: Path, options: DraftOptions, out: Path) -> dict[Path, bytes]:
    """Return the contents of target.yaml and statistics.csv for an ONNX file."""
    graph, line = read_graph(path), f"model: {as_scalar(path_from(out, path))}"
    return draft_files(DraftedModel(path.stem, [line], graph.inputs, graph), options, out)


def draft_files(model: DraftedModel, options: DraftOptions, out: Path) -> dict[Path, bytes]:
    """Return the contents of target.yaml and statistics.csv for a model of any source."""
    _check(options)
    tensors, source = model.tensors, options.data or options.training or options.holdout
    lines = [
        "# A draft: check each guess, then run `auditor check` on this file.",
        "kind: model",
        f"name: {as_scalar(model.name)}  # guess: from its file or URL",
        *model.lines,
        *_access_lines(options.access),
    ]
    person = options.person
    if source:
        sheet = read_sheet(source, expected=[*input_names(tensors), *filter(None, [options.label, person])])
        label, person = (str(sheet.column(name).name) if name else None for name in (options.label, person))
        roles = guess_roles(tensors, sheet, label, person)
        statistics = _statistics(model, sheet, roles, options.categorical)
        origin = f"guess: the public knows these figures, computed from {as_scalar(source.name)}"
        if not roles.by_name and not roles.inputs:
            lines.append(
                "# guess: the model takes the features unscaled, in the order of the statistics' lines"
            )
    else:
        roles, statistics = ColumnRoles([], options.label), _blank_statistics(tensors)
        origin = "to fill in: the published figures of each feature, in the model's order"
    lines += [f"statistics: statistics.csv  # {origin}", *_row_lines(options, roles, out)]
    lines += [f"person: {as_scalar(person)}"] if person else []
    lines += [f"output: {{threshold: {options.threshold:.15f}".rstrip("0") + "}"] if options.threshold else []
    lines += roles.inputs
    if options.access != "file":
        lines += [
            "# guess: clients get all that the model gives, as often as they like. If they do not:",
            "# exposure:",
            "#   output: label",
            "#   query_limit: 1000",
        ]
    return {
        out / "target.yaml": "\n".join([*lines, ""]).encode(),
        out / "statistics.csv": to_csv(statistics).encode(),
    }


def _check(options: DraftOptions) -> None:
    if options.data and (options.training or options.holdout):
        raise InputError(Problem("give either --data, or --training and --holdout"))
    if options.categorical and not (options.data or options.training or options.holdout):
        raise InputError(Problem("--categorical names columns of --data, --training or --holdout; give one"))
    if options.threshold is not None and not 0 < options.threshold < 1:
        raise InputError(Problem("--threshold is a probability between 0 and 1, such as 0.2"))


def _access_lines(access: Access | None) -> list[str]:
    return [
        "# Who can reach the model? internal: only your own systems see its answers.",
        "# api: outside clients can query it. file: others get the model file.",
        f"access: {access}" if access else "access: api  # guess",
    ]


def _row_lines(options: DraftOptions, roles: ColumnRoles, out: Path) -> Iterator[str]:
    if scored := options.data or options.holdout:
        yield f"holdout: {as_scalar(path_from(out, scored))}" + (
            "  # only scores extraction" if options.data else ""
        )
    if options.training:
        yield f"training: {as_scalar(path_from(out, options.training))}"
    else:
        yield "# training: training.csv  # to test membership; holdout must then hold none of its rows"
    if roles.label:
        guessed = "" if options.label else "  # guess: a column that the model does not take"
        yield f"label: {as_scalar(roles.label)}{guessed}"
    else:
        yield "# label: outcome  # the column of true answers; it shows whether the model is fed rightly"
    if sensitive := [name for name in roles.features if plain_name(name) in _SENSITIVE]:
        line = f"sensitive: {yaml_list(sensitive)}  # guess: from their names"
        yield line if options.training else f"# {line}"


def _statistics(
    model: DraftedModel, sheet: Sheet, roles: ColumnRoles, categorical: Collection[str]
) -> Statistics:
    """Summarise the features. Those that the user names or the graph treats as codes are categories."""
    named = [str(sheet.column(name).name) for name in categorical]
    if unused := [name for name in named if name not in roles.features]:
        raise InputError(Problem(f"--categorical names '{unused[0]}', which the model does not take"))
    named += text_columns(model.tensors, sheet)
    if model.graph and not roles.inputs:
        with suppress(InputError):  # `auditor check` will ask for `inputs`
            named += listed_codes(model.graph, wire(model.tensors, list(map(Feature, roles.features)), None))
    return public_statistics(sheet, roles.features, categorical=named)


def _blank_statistics(tensors: Sequence[Tensor]) -> Statistics:
    names: list[str] = []
    for tensor in tensors:
        numbered = [f"{tensor.name}_{place + 1}" for place in range(min(tensor.width or 1, 5000))]
        names += [key.partition("=")[0] for key in tensor.keys] or (
            [tensor.name] if tensor.width == 1 else numbered
        )
    return Statistics(tuple(map(Feature, dict.fromkeys(names))))
