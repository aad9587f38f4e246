"""Which feature goes to which column of which input of the model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from auditor.core.documents import suggestion
from auditor.core.errors import InputError, Problem, Problems
from auditor.core.names import fold
from auditor.models.data.features import Feature
from auditor.models.sources.protocol import Tensor
from auditor.models.target import Input


@dataclass(frozen=True)
class Wire:
    """Connects one feature to the next columns of one of the model's inputs."""

    tensor: Tensor
    input: Input


def wire(
    tensors: Sequence[Tensor], features: Sequence[Feature], inputs: Sequence[Input] | None
) -> tuple[Wire, ...]:
    """Match features to a model's inputs: by name where those have features' names, and else in order."""
    names = [feature.name for feature in features]
    _check_tensors(tensors, inputs or ())
    left = [Input(feature=name) for name in names]
    if inputs:
        left = [each.model_copy(update={"feature": _named(each.feature, names)}) for each in inputs]
    wires, unnamed = [], []
    for tensor in tensors:
        taken = _by_name(tensor, left, names) if inputs or not tensor.keys else _by_keys(tensor, names)
        # A text column that describe() left out of the statistics is still a feature.
        if not taken and tensor.dtype.kind == "O" and tensor.width == 1 and len(tensors) > 1 and not inputs:
            taken = [Input(feature=tensor.name)]
        wires += [Wire(tensor, each) for each in taken]
        left = [each for each in left if each not in taken]
        unnamed += [] if taken else [tensor]
    columns = [tensor for tensor in unnamed if tensor.width == 1]
    if columns and len(tensors) > 1 and (wires or not inputs):
        raise InputError(*(_unfed(tensor, names) for tensor in columns))
    if unnamed:
        wires += _in_order(unnamed, left, {f.name for f in features if f.categories}, listed=bool(inputs))
    for tensor in tensors:
        _check_width(tensor, [each.input for each in wires if each.tensor is tensor], listed=bool(inputs))
    return tuple(wires)


def plain_name(name: str) -> str:
    """Return a name's letters and digits alone, as exporters replace the other characters."""
    return re.sub(r"[\W_]", "", fold(name))


def _named(name: str, names: Sequence[str]) -> str:
    return name if name in names else next((n for n in names if plain_name(n) == plain_name(name)), name)


def _check_tensors(tensors: Sequence[Tensor], inputs: Sequence[Input]) -> None:
    known, problems = [tensor.name for tensor in tensors], Problems()
    for place, each in enumerate(inputs):
        if each.tensor and each.tensor not in known:
            cause = f"the model has no such input; {suggestion(each.tensor, known)}"
            problems.add(Problem(cause, key=("inputs", place, "tensor")))
    problems.raise_any()


def _by_name(tensor: Tensor, inputs: Sequence[Input], names: Sequence[str]) -> list[Input]:
    if stated := [each for each in inputs if each.tensor == tensor.name]:
        return stated
    name = _named(tensor.name, [each.feature for each in inputs])
    return [
        each for each in inputs if not each.tensor and each.feature == name and each.width == tensor.width
    ][:1]


def _by_keys(tensor: Tensor, names: Sequence[str]) -> list[Input]:
    """Return the entries for a map's keys. DictVectorizer names a category's key `feature=category`."""
    inputs = []
    for key in tensor.keys:
        name, _, category = (key, "", "") if _named(key, names) in names else key.partition("=")
        inputs.append(Input(feature=_named(name, names), one_hot=(category,) if category else None))
    return inputs


def _unfed(tensor: Tensor, names: Sequence[str]) -> Problem:
    cause = (
        f"no feature is named like the model's input '{tensor.name}'; {suggestion(tensor.name, list(names))}"
    )
    return Problem(cause, key=("statistics",))


def _in_order(
    tensors: Sequence[Tensor], inputs: Sequence[Input], categorical: set[str], *, listed: bool
) -> list[Wire]:
    # Networks often take their numbers in one tensor and their categories in another.
    discrete = [tensor for tensor in tensors if tensor.dtype.kind != "f"]
    coded = [each for each in inputs if each.codes or (each.feature in categorical and not each.one_hot)]
    if 0 < len(discrete) < len(tensors) and sum(tensor.width or 0 for tensor in discrete) == len(coded):
        tensors = [*discrete, *(tensor for tensor in tensors if tensor not in discrete)]
        inputs = [*coded, *(each for each in inputs if each not in coded)]
    elif len(tensors) > 1 and not listed:
        cause = "the model takes several tensors; list `inputs`, each with its `tensor`: "
        raise InputError(Problem(cause + ", ".join(tensor.name for tensor in tensors), key=("model",)))
    wires, place, filled = [], 0, 0
    for each in inputs:
        if place < len(tensors) - 1 and filled >= (tensors[place].width or 1):
            place, filled = place + 1, 0
        wires.append(Wire(tensors[place], each))
        filled += each.width
    return wires


def _check_width(tensor: Tensor, inputs: Sequence[Input], *, listed: bool) -> None:
    given = sum(each.width for each in inputs)
    takes = tensor.shape[0] if len(tensor.shape) == 1 and given > 1 and tensor.shape[0] else tensor.width
    if given and takes in (None, given):
        return
    cause = f"the model's input '{tensor.name}' takes {takes or 'some'} columns"
    if listed:
        raise InputError(Problem(f"{cause}, but these entries make {given}", key=("inputs",)))
    advice = (
        "if categories are encoded outside the model, describe that under `inputs`"
        if given < (takes or 1)
        else "name the `label` if it is among them, or list the model's features under `inputs`"
    )
    raise InputError(
        Problem(f"{cause}, but the statistics list {given} features; {advice}", key=("statistics",))
    )
