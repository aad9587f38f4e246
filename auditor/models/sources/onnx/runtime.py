"""Running an ONNX graph on any number of rows, within a time limit."""

import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from auditor.core.errors import InputError
from auditor.models.sources.onnx.graph import Graph, Tensor

T = TypeVar("T")
Arrays = Mapping[str, NDArray[Any]]
"""By name, each with one line for each row."""

LOAD_SECONDS = 120.0
CALL_SECONDS = 10.0
ROW_SECONDS = 0.05
BATCH = 2048
MAX_BATCH_VALUES = 50_000_000


class Refused(InputError):
    """The model raised an error on some rows, or answered them with NaN."""


class Session:
    def __init__(self, graph: Graph, proto: onnx.ModelProto | None = None) -> None:
        """`proto` is a part of the graph to run in place of the whole."""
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

    def run(self, feeds: Arrays) -> Arrays:
        count = len(next(iter(feeds.values())))
        fixed = self._fixed_batch(feeds)
        size = fixed or BATCH
        stop = onnxruntime.RunOptions()
        stop.log_severity_level = 4

        def run_span(span: range) -> list[list[NDArray[Any] | None]]:
            batches = [np.arange(at, at + size if fixed else min(at + size, count)) for at in span]
            return [self._batch(feeds, batch % count, stop) for batch in batches]

        step, results = max(BATCH // size, 1) * size, []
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
                raise Refused(
                    *self._graph.error(f"the model refuses a query: {_cause(error)}").problems
                ) from None
            finally:
                stop.terminate = len(results) * size < span.stop  # ends a run that we no longer wait for
        outputs = zip(self._names, zip(*results, strict=True), strict=True)
        return {n: np.concatenate(parts)[:count] for n, parts in outputs if all(p is not None for p in parts)}

    def _fixed_batch(self, feeds: Arrays) -> int | None:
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
    """A network that was exported on one example has no batch axis."""
    return len(tensor.shape) == 1 and feed.shape[1] > 1


def _shaped(tensor: Tensor, feed: NDArray[Any]) -> NDArray[Any]:
    if len(tensor.shape) == 1:
        return feed.ravel()
    return feed.reshape(len(feed), *(size or -1 for size in tensor.shape[1:])) if tensor.shape else feed


def _within(seconds: float, work: Callable[[], T]) -> T:
    """Native code cannot be interrupted, so it runs on a thread that the program need not wait for."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result.result(seconds)


def _cause(error: Exception) -> str:
    """The runtime's message without its codes and the places in its own source."""
    text = re.sub(
        r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|h):\d+ (?:.*?\(.*?\)+(?: const)? )?", "", str(error)
    )
    return " ".join(text.split())[:300]
