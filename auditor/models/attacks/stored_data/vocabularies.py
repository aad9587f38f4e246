"""Find people's identifiers, and rare categories, in a file's vocabularies and class names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.models.attacks.stored_data.constants import Constant
from auditor.models.data.identifiers import MIN_ID_VALUES, contacts_in, identifying, is_street_address
from auditor.models.model import Examples
from auditor.models.sources.encoders import InputEncoder
from auditor.models.sources.onnx.graph import Graph
from auditor.models.sources.onnx.intermediates import intermediate_source
from auditor.stats.intervals import MIN_SCORED

FEW_PEOPLE = 5
"""A category that fewer people hold is noted. It is the default policy's least k for a trace."""
ENCODER_KEYS = ("cats_", "keys_")
"""The attributes of OneHotEncoder, CategoryMapper and LabelEncoder that list what they know."""


@dataclass(frozen=True)
class VocabularyFinding:
    """What one list in the file holds."""

    place: str
    identifiers: frozenset[str]
    rare: int
    """Ordinary categories that few people hold."""
    class_names: bool


@dataclass(frozen=True)
class _List:
    """The values of one column, as far as the file lists them."""

    values: Sequence[str]
    column: str = ""
    holders: NDArray[np.int64] | None = None
    """How many people of the training file hold each."""


def search_vocabularies(
    graph: Graph, encoder: InputEncoder, constants: Sequence[Constant], training: Examples | None, label: str
) -> list[VocabularyFinding]:
    """Return what each list of text, of an encoder's keys or of classes holds, if anything."""
    lists = [c for c in constants if c.is_text or c.attribute.startswith((*ENCODER_KEYS, "classlabels"))]
    feeds = encoder(training.rows) if training and lists else {}
    encoded = {c.node_input for c in lists if c.attribute.startswith(ENCODER_KEYS)} - {"", *feeds}
    seen = {
        **feeds,
        **(intermediate_source(graph, sorted(encoded)).run(feeds).arrays if encoded and feeds else {}),
    }
    findings = []
    for constant in lists:
        values = _texts(constant.values)
        are_classes = tuple(values) in graph.class_lists
        if are_classes:
            parts = [_class_list(values, training, label)]
        elif constant.attribute == "string_vocabulary":
            parts = list(_dictionary_lists(values, seen.get(constant.node_input), training))
        else:
            read = seen.get(constant.node_input) if constant.attribute.startswith(ENCODER_KEYS) else None
            parts = [_List(values, _input_name(graph, constant), _holders(values, read, training))]
        judged = [_judge(part) for part in parts]
        identifiers, rare = frozenset().union(*(own for own, _ in judged)), sum(count for _, count in judged)
        if identifiers or rare:
            findings.append(VocabularyFinding(constant.place, identifiers, rare, are_classes))
    return findings


def _judge(listed: _List) -> tuple[set[str], int]:
    """Return the identifiers in a list, and the number of its other values that few people hold."""
    values, holders = np.array(listed.values, object), listed.holders
    named = np.array(identifying(listed.values, listed.column), bool)
    if holders is None:
        return set(values[named]), 0
    # An address that many people share is a branch or a hospital.
    for at in np.flatnonzero(named & (holders >= MIN_SCORED)):
        named[at] = bool(contacts_in(values[at])) or not is_street_address(values[at])
    alone = holders == 1
    if alone.sum() >= max(MIN_ID_VALUES, holders.sum() / 2):  # most people have a value of their own
        named |= holders <= 1
    return set(values[named]), int((~named & (holders > 0) & (holders < FEW_PEOPLE)).sum())


def _class_list(values: list[str], training: Examples | None, label: str) -> _List:
    if values == [str(index) for index in range(len(values))]:  # mere positions
        return _List([])
    if training is None or training.labels is None:
        return _List(values, label)
    return _List(values, label, _holders(_texts(np.arange(len(values))), training.labels[:, None], training))


def _dictionary_lists(
    keys: list[str], feed: NDArray[Any] | None, training: Examples | None
) -> Iterator[_List]:
    """Yield the values of each feature of a DictVectorizer, whose keys are `feature=value`."""
    holders = None
    if feed is not None and training:
        rows, columns = np.nonzero(feed)
        holders = _count_people(columns, _people(training)[rows], len(keys))
    features: dict[str, list[int]] = {}
    for at, key in enumerate(keys):
        features.setdefault(key.partition("=")[0] if "=" in key else "", []).append(at)
    for feature, places in features.items():
        values = [keys[at].partition("=")[2] or keys[at] for at in places]
        yield _List(values, feature, holders[places] if feature and holders is not None else None)


def _holders(
    values: list[str], read: NDArray[Any] | None, training: Examples | None
) -> NDArray[np.int64] | None:
    """Count the people who hold each value, given what the encoder reads for each training row."""
    if read is None or training is None:
        return None
    codes, distinct = pd.factorize(read.ravel(), use_na_sentinel=False)
    counts = _count_people(codes, np.repeat(_people(training), read.shape[1]), len(distinct))
    by_value: Mapping[str, int] = dict(zip(_texts(distinct), counts, strict=True))
    return np.array([by_value.get(value, 0) for value in values])


def _count_people(codes: NDArray[np.intp], people: NDArray[np.intp], size: int) -> NDArray[np.int64]:
    return np.bincount(pd.unique(people.astype(np.int64) * size + codes) % size, minlength=size)


def _people(training: Examples) -> NDArray[np.intp]:
    return np.arange(len(training.rows))


def _input_name(graph: Graph, constant: Constant) -> str:
    """Return the name of the graph's input that an encoder reads, if it reads just one."""
    read = {
        constant.node_input,
        *(name for node in graph.ancestors([constant.node_input]) for name in node.input),
    }
    names = [tensor.name for tensor in graph.inputs if tensor.name in read]
    return names[0] if len(names) == 1 else ""


def _texts(values: NDArray[Any]) -> list[str]:
    return [
        str(value).removesuffix(".0") if isinstance(value, float) else str(value)
        for value in values.ravel().tolist()
    ]
