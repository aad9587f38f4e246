"""Running an ONNX graph on any number of rows, within a time limit."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from auditor.models.sources.onnx.graph import Graph
from auditor.models.sources.protocol import Arrays, Outputs, RowsRefused, Tensor, row_count

T = TypeVar("T")

# Limits that no sound tabular model comes near, so that a broken one cannot hang the audit.
LOAD_SECONDS = 120.0
CALL_SECONDS = 10.0
ROW_SECONDS = 0.05
MAX_BATCH_VALUES = 50_000_000

BATCH_ROWS = 2048
"""Larger batches are no faster, and a nearest-neighbour graph needs memory for each row."""


class OnnxSource:
    """Runs a graph with onnxruntime, in batches of the size that the graph takes."""

    def __init__(self, graph: Graph, proto: onnx.ModelProto | None = None) -> None:
        """Load the graph, or `proto` if that part of it is to run in place of the whole."""
        self._graph = graph
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its log quotes the values that a model refuses
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # attacks need the cores
        model = (proto or graph.proto).SerializeToString()
        try:
            self._session = _within(
                LOAD_SECONDS,
                lambda: onnxruntime.InferenceSession(
                    model, options, providers=["CPUExecutionProvider"], enable_fallback=False
                ),
            )
        except TimeoutError:
            raise graph.error(f"the model did not load within the limit of {LOAD_SECONDS:g} s") from None
        except Exception as error:  # onnxruntime's errors have no common base
            raise graph.error(
                f"onnxruntime {onnxruntime.__version__} cannot load it: {_cause(error)}"
            ) from None
        self._names = [output.name for output in self._session.get_outputs()]
        self._operators = {name: graph.operators(name) for name in self._names}

    def run(self, feeds: Arrays, /) -> Outputs:
        """Return those of the graph's outputs that have a line for each row."""
        count = row_count(feeds)
        fixed = self._fixed_batch(feeds)
        size = fixed or BATCH_ROWS
        stop = onnxruntime.RunOptions()
        stop.log_severity_level = 4

        def run_span(span: range) -> list[list[NDArray[Any] | None]]:
            batches = [np.arange(at, at + size if fixed else min(at + size, count)) for at in span]
            return [self._batch(feeds, batch % count, stop) for batch in batches]

        step, results = max(BATCH_ROWS // size, 1) * size, []
        for start in range(0, count, step):
            span = range(start, min(start + step, count), size)
            seconds = CALL_SECONDS + ROW_SECONDS * (span.stop - start)
            try:
                results += _within(seconds, lambda span=span: run_span(span))  # type: ignore[misc]
            except TimeoutError:
                raise self._graph.error(
                    f"the model gave no answer within the limit of {seconds:.0f} s"
                ) from None
            except Exception as error:
                raise RowsRefused(
                    *self._graph.error(f"the model refuses a query: {_cause(error)}").problems
                ) from None
            finally:
                stop.terminate = len(results) * size < span.stop  # ends a run that we no longer wait for
        outputs = zip(self._names, zip(*results, strict=True), strict=True)
        arrays = {n: np.concatenate(own)[:count] for n, own in outputs if all(p is not None for p in own)}
        return Outputs(arrays, self._graph.class_lists, self._operators)

    def _fixed_batch(self, feeds: Arrays) -> int | None:
        """Return the number of rows that the graph takes at a time, if it fixes that."""
        sizes = [1 if _is_one_row(t, feeds[t.name]) else t.shape[0] for t in self._graph.inputs if t.shape]
        size = max(filter(None, sizes), default=None)
        if size and size * sum(feed.shape[1] for feed in feeds.values()) > MAX_BATCH_VALUES:
            raise self._graph.error(
                f"its fixed batch holds more than the limit of {MAX_BATCH_VALUES:,} values"
            )
        return size

    def _batch(self, feeds: Arrays, rows: NDArray[np.intp], stop: object) -> list[NDArray[Any] | None]:
        given = {t.name: _shaped(t, feeds[t.name][rows]) for t in self._graph.inputs}
        for idle in self._graph.idle:
            shape = [size or (1 if axis else len(rows)) for axis, size in enumerate(idle.shape)]
            given[idle.name] = np.full(shape, "" if idle.dtype.kind == "O" else 0, idle.dtype)
        outputs = [np.asarray(output) for output in self._session.run(self._names, given, stop)]
        # An output without a line for each row, such as the list of classes, is no answer.
        count = len(rows)
        return [
            o.reshape(count, -1) if o.size and (count == 1 or count in (o.size, *o.shape[:1])) else None
            for o in outputs
        ]


def _is_one_row(tensor: Tensor, feed: NDArray[Any]) -> bool:
    """Tell whether an input has no batch axis, as in a network that was exported on one example."""
    return len(tensor.shape) == 1 and feed.shape[1] > 1


def _shaped(tensor: Tensor, feed: NDArray[Any]) -> NDArray[Any]:
    if len(tensor.shape) == 1:
        return feed.ravel()
    return feed.reshape(len(feed), *(size or -1 for size in tensor.shape[1:])) if tensor.shape else feed


def _within(seconds: float, work: Callable[[], T]) -> T:
    """Return `work()`, or raise TimeoutError. Native code cannot be interrupted, so it gets a thread."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result.result(seconds)


def _cause(error: Exception) -> str:
    """Return the runtime's message without its codes and the places in its own source."""
    text = re.sub(
        r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|h):\d+ (?:.*?\(.*?\)+(?: const)? )?", "", str(error)
    )
    return " ".join(text.split())[:300]
