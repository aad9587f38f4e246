"""Find people's identifiers, and rare categories, in a file's vocabularies and class names."""

from collections.abc import Iterator, Sequence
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
from auditor.models.sources.protocol import Arrays, concatenate, take
from auditor.stats.intervals import MIN_SCORED, Ints

FEW_PEOPLE = 5
"""A category that fewer people hold is noted. It is the default policy's least k for a trace."""
ONE_TO_ONE_SHARE = 0.9
"""Of the values and of the members. Values drawn at random pair off in at most 1/e of the cases."""
COMPARED_ROWS = 200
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
class _RealRows:
    """The training rows, then the holdout rows of other people."""

    seen: Arrays
    """The graph's inputs, and what its encoders read."""
    labels: NDArray[Any] | None
    persons: Ints
    member: NDArray[np.bool_]

    def holders(self, rows: Ints, values: Ints, size: int) -> tuple[Ints, float]:
        """Given which rows hold which values, return each value's members and the share of others."""
        own = self.member[rows]
        pairs = pd.unique(self.persons[rows[own]] * size + values[own])
        others = len(pd.unique(rows[~own])) / max((~self.member).sum(), 1)
        return np.bincount(pairs % size, minlength=size), others


@dataclass(frozen=True)
class _Vocabulary:
    """The values of one column, as far as the file lists them."""

    values: Sequence[str]
    column: str = ""
    holders: Ints | None = None
    """How many people of the training file hold each."""
    others: float = 0
    """The share of the holdout's rows that hold one of them."""


def search_vocabularies(
    graph: Graph,
    encoder: InputEncoder,
    constants: Sequence[Constant],
    files: tuple[Examples | None, Examples | None],
    label: str,
) -> list[VocabularyFinding]:
    """Return what each list of text, of an encoder's keys or of classes holds, if anything.

    `files` are the training and the holdout rows.
    """
    lists = [c for c in constants if c.is_text or c.attribute.startswith((*ENCODER_KEYS, "classlabels"))]
    encoded = {c.node_input for c in lists if c.attribute.startswith(ENCODER_KEYS)} - {""}
    training, holdout = files
    real = _real_rows(graph, encoder, encoded, training, holdout) if training and lists else None
    findings = []
    for constant in lists:
        values = _texts(constant.values)
        are_classes = tuple(values) in graph.class_lists
        if are_classes:
            parts = [_class_list(values, real, label)]
        elif constant.attribute == "string_vocabulary":
            parts = list(_dictionary_lists(values, constant.node_input, real))
        elif constant.attribute.startswith(ENCODER_KEYS):
            parts = [_encoder_list(graph, encoder, values, constant.node_input, real)]
        else:
            parts = [_Vocabulary(values)]
        judged = [_judge(part) for part in parts]
        identifiers, rare = frozenset().union(*(own for own, _ in judged)), sum(count for _, count in judged)
        if identifiers or rare:
            column = parts[0].column if len(parts) == 1 else ""
            place = f"{constant.place}, for '{column}'" if column else constant.place
            findings.append(VocabularyFinding(place, identifiers, rare, are_classes))
    return findings


def _judge(listed: _Vocabulary) -> tuple[set[str], int]:
    """Return the identifiers in a list, and the number of its other values that few people hold."""
    values, holders = np.array(listed.values, object), listed.holders
    named = np.array(identifying(listed.values, listed.column), bool)
    if holders is None:
        return set(values[named]), 0
    # An address that many people share is a branch or a hospital.
    for at in np.flatnonzero(named & (holders >= MIN_SCORED)):
        named[at] = bool(contacts_in(values[at])) or not is_street_address(values[at])
    # Values are ids if most members have one of their own. In a small sample so do buyers of common products,
    # but then other people hold the listed values too, and values and members do not pair off one to one.
    own = (holders == 1).sum()
    one_to_one = own >= ONE_TO_ONE_SHARE * max(len(values), holders.sum())
    if own >= max(MIN_ID_VALUES, holders.sum() / 2) and (listed.others < 0.5 or one_to_one):
        named |= holders <= 1
    return set(values[named]), int((~named & (holders > 0) & (holders < FEW_PEOPLE)).sum())


def _real_rows(
    graph: Graph, encoder: InputEncoder, encoded: set[str], training: Examples, holdout: Examples | None
) -> _RealRows:
    files = [training, holdout] if holdout else [training]
    member = np.concatenate([np.full(len(each.rows), each is training) for each in files])
    stated = [each.persons for each in files if each.persons is not None]
    persons = np.concatenate(stated).astype(np.int64) if stated else np.arange(len(member))
    kept = member | ~np.isin(persons, persons[member])
    labels = [each.labels for each in files if each.labels is not None]
    feeds = take(concatenate([encoder(each.rows) for each in files]), np.flatnonzero(kept))
    inner = sorted(encoded - feeds.keys())
    seen = {**feeds, **(intermediate_source(graph, inner).run(feeds).arrays if inner else {})}
    return _RealRows(seen, np.concatenate(labels)[kept] if labels else None, persons[kept], member[kept])


def _class_list(values: list[str], real: _RealRows | None, label: str) -> _Vocabulary:
    if values == [str(index) for index in range(len(values))]:  # mere positions
        return _Vocabulary([])
    if real is None or real.labels is None:
        return _Vocabulary(values, label)
    rows = np.flatnonzero(np.isin(real.labels, np.arange(len(values))))
    return _Vocabulary(values, label, *real.holders(rows, real.labels[rows].astype(int), len(values)))


def _dictionary_lists(keys: list[str], tensor: str, real: _RealRows | None) -> Iterator[_Vocabulary]:
    """Yield the values of each feature of a DictVectorizer, whose keys are `feature=value`."""
    features: dict[str, list[int]] = {}
    for at, key in enumerate(keys):
        features.setdefault(key.partition("=")[0] if "=" in key else "", []).append(at)
    for feature, places in features.items():
        values = [keys[at].partition("=")[2] or keys[at] for at in places]
        if feature and real and tensor in real.seen:
            rows, columns = np.nonzero(real.seen[tensor][:, places])
            yield _Vocabulary(values, feature, *real.holders(rows, columns, len(places)))
        else:
            yield _Vocabulary(values, feature)


def _encoder_list(
    graph: Graph, encoder: InputEncoder, values: list[str], tensor: str, real: _RealRows | None
) -> _Vocabulary:
    """Return an encoder's keys, with the feature that it reads and who holds each."""
    upstream = {tensor, *(name for node in graph.ancestors([tensor]) for name in node.input)}
    columns = [column for column in encoder.columns if column.tensor in upstream]
    if real is None or tensor not in real.seen:
        return _Vocabulary(values, columns[0].feature if len(columns) == 1 else "")
    read = real.seen[tensor]
    fed = (each for name in dict.fromkeys(c.tensor for c in columns) for each in real.seen[name].T)
    features = [
        c.feature
        for c, each in zip(columns, fed, strict=True)
        if len(columns) == 1 or _mostly_equal(each, read[:, 0])
    ]
    codes, distinct = pd.factorize(read.ravel(), use_na_sentinel=False)
    place = {value: at for at, value in enumerate(values)}
    listed = np.array([place.get(text, -1) for text in _texts(distinct)])[codes]
    cells = np.flatnonzero(listed >= 0)
    return _Vocabulary(
        values, "".join(features[:1]), *real.holders(cells // read.shape[1], listed[cells], len(values))
    )


def _mostly_equal(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return bool(np.mean(a[:COMPARED_ROWS] == b[:COMPARED_ROWS]) > 0.5)  # an imputer may have filled some in


def _texts(values: NDArray[Any]) -> list[str]:
    return [
        str(value).removesuffix(".0") if isinstance(value, float) else str(value)
        for value in values.ravel().tolist()
    ]
