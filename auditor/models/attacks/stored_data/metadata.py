"""The free text of an ONNX file: what exporters and people wrote beside the graph."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import onnx
from google.protobuf.message import Message  # type: ignore[import-untyped]

from auditor.models.attacks.stored_data.constants import Constant
from auditor.models.data.identifiers import contacts_in, is_street_address

PLACE, NAMES_PLACE = "the metadata", "the names of nodes and tensors"
_STACK_TRACE = re.compile(r'File "[^"\n]{1,500}", line \d|\.py\(\d+\)|\.py:\d+')
_PATH = re.compile(r"(?<![\w:/.])(?:~|/[\w.-]{1,100})/[\w.-]{1,100}/|\b[A-Za-z]:\\{1,2}\w")
_AUTHOR = re.compile(r"author|contact|maintain|owner|created.?by|copyright|support|team", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.])-?\d{1,40}(?:\.\d{0,40})?(?:[eE][-+]?\d{1,3})?")
_LIST = re.compile(r"[^\[\]{}()\n;]+")


@dataclass(frozen=True)
class Metadata:
    """What the free text holds."""

    stack_traces: int
    paths: int
    authors: int
    """Contact details of those who made the model, which they gave knowingly."""
    identifiers: frozenset[str]
    named: frozenset[str]
    """Identifiers in the names of graphs, nodes and tensors."""
    numbers: tuple[Constant, ...]
    """Its lists of numbers, such as an example input, as tables to search for rows."""
    text: Constant


def read_metadata(proto: onnx.ModelProto) -> Metadata:
    """Sort out the doc strings, metadata entries and names of a model and of everything in it."""
    parts = list(_parts(proto))
    texts = [text for part in parts for text in _free_text(part)]
    names = {name for part in parts for name in _names(part)}
    prose = [text for text in texts if not _STACK_TRACE.search(text)]  # in code, a@b.c is a product
    lines = [line for text in prose for line in text.splitlines()]
    contacts = {line: _identifiers(line) for line in lines}
    by_author = {found for line, own in contacts.items() if _AUTHOR.search(line) for found in own[:2]}
    return Metadata(
        stack_traces=len(texts) - len(prose),
        paths=sum(bool(_PATH.search(text)) for text in prose),
        authors=len(by_author),
        identifiers=frozenset(found for own in contacts.values() for found in own) - by_author,
        named=frozenset(found for name in names for found in _identifiers(name)),
        numbers=tuple(number_tables(PLACE, prose)),
        text=Constant(PLACE, np.array(prose, object)),
    )


def _parts(message: Message) -> Iterator[Message]:
    """Yield a message and all that it holds. Fields are looked up by name, so that no weights are read."""
    yield message
    fields = message.DESCRIPTOR.fields_by_name
    for name in ("graph", "g", "t"):
        if name in fields and message.HasField(name):
            yield from _parts(getattr(message, name))
    for name in ("functions", "node", "attribute", "initializer", "input", "output", "value_info"):
        if name in fields and fields[name].message_type:
            for part in getattr(message, name):
                yield from _parts(part)


def _free_text(part: Message) -> Iterator[str]:
    """Yield a part's doc string and metadata entries."""
    yield from map(_decoded, filter(None, [getattr(part, "doc_string", "")]))
    for entry in getattr(part, "metadata_props", ()):
        yield f"{_decoded(entry.key)}: {_decoded(entry.value)}"


def _names(part: Message) -> Iterator[str]:
    """Yield a part's name, and those of a node's outputs."""
    outputs = part.output if isinstance(part, onnx.NodeProto) else ()
    return map(_decoded, (getattr(part, "name", ""), *outputs))


def _identifiers(line: str) -> list[str]:
    return contacts_in(line) or [line] * is_street_address(line)


def _decoded(text: str | bytes) -> str:
    """Protocol Buffers gives bytes for a string that is not UTF-8."""
    return text.decode(errors="replace") if isinstance(text, bytes) else text


def number_tables(place: str, texts: Iterable[str]) -> Iterator[Constant]:
    """Yield the lists of numbers in texts, as one table for each length. Brackets and lines end a list."""
    by_length: dict[int, list[list[str]]] = {}
    for part in (part for text in texts for part in _LIST.findall(text)):
        if len(numbers := _NUMBER.findall(part)) > 1:
            by_length.setdefault(len(numbers), []).append(numbers)
    return (Constant(place, np.array(rows, float)) for rows in by_length.values())
