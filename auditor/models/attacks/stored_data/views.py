"""The forms in which a file may hold real rows: as they come in, and after each step of its graph."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np

from auditor.models.data.features import Rows
from auditor.models.sources.encoders import InputEncoder
from auditor.models.sources.onnx.graph import Graph
from auditor.models.sources.onnx.intermediates import intermediate_source
from auditor.models.sources.protocol import Arrays

View = Callable[[Rows], Arrays]
"""Gives rows in several forms, by name."""

MAX_VIEWS_OF_A_WIDTH = 16
"""Preprocessing comes first in a graph. Unlimited, a deep network would cost the square of its depth."""
_RAW, _ENCODED = "(raw features)", "(all inputs)"


def view_of(
    graph: Graph, encoder: InputEncoder, names: Collection[str] | None, skip: Collection[str]
) -> View:
    """Return the view that gives the named forms, or else all that do not depend on the values in `skip`."""
    inputs = [tensor.name for tensor in graph.inputs]
    read = {name for node in graph.ancestors(graph.outputs) for name in node.input}
    skipped = descendants(graph, skip)
    inner = [
        name
        for name in _computed_from(graph, inputs)
        if name in read and name not in skipped and (names is None or name in names)
    ]
    source = intermediate_source(graph, inner) if inner else None

    def view(rows: Rows) -> Arrays:
        matrix = encoder.to_matrix(rows)
        feeds = encoder.to_feeds(matrix)
        forms = {**feeds, _ENCODED: matrix, _RAW: rows, **(source.run(feeds).arrays if source else {})}
        return {name: form for name, form in forms.items() if names is None or name in names}

    return view


def distinct_forms(forms: Arrays) -> Arrays:
    """Return the numeric forms without repeats, and only the first few of each width."""
    kept, seen, widths = {}, set(), Counter[int]()
    for name, form in forms.items():
        if form.dtype.kind in "fiub" and widths[form.shape[1]] < MAX_VIEWS_OF_A_WIDTH:
            with np.errstate(over="ignore"):
                content = hash(form.astype(np.float32).tobytes())
            if content not in seen:
                kept[name] = form
                seen.add(content)
                widths[form.shape[1]] += 1
    return kept


def descendants(graph: Graph, names: Iterable[str]) -> set[str]:
    """Return these values, and all that the graph computes from them."""
    start = list(names)
    return {*start, *_computed_from(graph, start)}


def _computed_from(graph: Graph, names: Iterable[str]) -> Iterator[str]:
    known = set(names)
    for node in graph.proto.graph.node:
        if not known.isdisjoint(node.input):
            known.update(filter(None, node.output))
            if "Sequence" not in node.op_type or node.op_type in ("SequenceAt", "ConcatFromSequence"):
                yield from filter(None, node.output)  # a sequence is no array
