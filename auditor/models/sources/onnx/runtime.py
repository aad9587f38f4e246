"""Running an ONNX graph on any number of rows, within a time limit."""

import re
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from auditor.models.sources.deadline import within
from auditor.models.sources.onnx.graph import Graph
from auditor.models.sources.protocol import Arrays, Outputs, RowsRefused, Tensor, row_count

# Limits that no sound tabular model comes near, so that a broken one cannot hang the audit.
LOAD_SECONDS = 120.0
CALL_SECONDS = 10.0
ROW_SECONDS = 0.05
MAX_BATCH_VALUES = 50_000_000

BATCH_ROWS = 2048
"""Bounds memory, as a nearest-neighbour graph holds the distance from each row to every stored one."""


class OnnxSource:
    """Runs a graph with onnxruntime, in batches of the size that the graph takes."""

    def __init__(self, graph: Graph, proto: onnx.ModelProto | None = None) -> None:
        """Load the graph, or `proto` if that part of it is to run in place of the whole."""
        self._graph = graph
        self.row_by_row = any(node.op_type == "DynamicQuantizeLinear" for node in graph.proto.graph.node)
        """Give each row a batch of its own, as the other rows would change its answer."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its log quotes the values that a model refuses
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # attacks need the cores
        model = (proto or graph.proto).SerializeToString()
        try:
            self._session = within(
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
        fixed = self.fixed_batch(feeds)
        size = 1 if self.row_by_row else fixed or BATCH_ROWS
        stop = onnxruntime.RunOptions()
        stop.log_severity_level = 4

        def run_span(span: range) -> list[list[NDArray[Any] | None]]:
            batches = [np.arange(at, min(at + size, count)) for at in span]
            # A fixed batch is filled up with copies of its own rows.
            return [
                self._batch(feeds, np.resize(rows, fixed or len(rows)), len(rows), stop) for rows in batches
            ]

        step, results = max(BATCH_ROWS // size, 1) * size, []
        for start in range(0, count, step):
            span = range(start, min(start + step, count), size)
            seconds = CALL_SECONDS + ROW_SECONDS * (span.stop - start)
            try:
                results += within(seconds, lambda span=span: run_span(span))  # type: ignore[misc]
            except TimeoutError:
                raise self._graph.error(
                    f"the model gave no answer within the limit of {seconds:.0f} s"
                ) from None
            except Exception as error:
                file = self._graph.files[0] if self._graph.files else None
                raise RowsRefused("the model refuses a query", _cause(error), file) from None
            finally:
                stop.terminate = len(results) * size < span.stop  # ends a run that we no longer wait for
        outputs = zip(self._names, zip(*results, strict=True), strict=True)
        arrays = {n: np.concatenate(own) for n, own in outputs if all(p is not None for p in own)}
        return Outputs(arrays, self._graph.class_lists, self._operators)

    def fixed_batch(self, feeds: Arrays) -> int | None:
        """Return the number of rows that the graph takes at a time, if it fixes that."""
        sizes = [1 if _is_one_row(t, feeds[t.name]) else t.shape[0] for t in self._graph.inputs if t.shape]
        size = max(filter(None, sizes), default=None)
        if size and size * sum(feed.shape[1] for feed in feeds.values()) > MAX_BATCH_VALUES:
            raise self._graph.error(
                f"its fixed batch holds more than the limit of {MAX_BATCH_VALUES:,} values"
            )
        return size

    def _batch(
        self, feeds: Arrays, rows: NDArray[np.intp], wanted: int, stop: object
    ) -> list[NDArray[Any] | None]:
        """Return each output for the first `wanted` of these rows; None if it has no line for each row."""
        given = {t.name: t.shaped(feeds[t.name][rows]) for t in self._graph.inputs}
        for idle in self._graph.idle:
            shape = [size or (1 if axis else len(rows)) for axis, size in enumerate(idle.shape)]
            given[idle.name] = np.full(shape, "" if idle.dtype.kind == "O" else 0, idle.dtype)
        outputs = [_as_array(output) for output in self._session.run(self._names, given, stop)]
        square = any(o.ndim == 3 and o.shape[0] == o.shape[1] == len(rows) > 1 for o in outputs)
        if square and wanted == len(rows) and not self.fixed_batch(feeds):
            # One more row shows which of the two axes holds the rows.
            return self._batch(feeds, np.append(rows, rows[0]), wanted, stop)
        lines = [_by_row(output, len(rows)) for output in outputs]
        return [None if each is None else each[:wanted] for each in lines]


def _as_array(output: Any) -> NDArray[Any]:
    """Return an output as one array. A sequence holds each label's scores, padded to one width."""
    if not (isinstance(output, list) and output and all(np.ndim(part) == 2 for part in output)):
        return np.asarray(output)
    widest = max(part.shape[1] for part in output)
    return np.hstack([np.pad(part, [(0, 0), (0, widest - part.shape[1])]) for part in output])


def _by_row(output: NDArray[Any], count: int) -> NDArray[Any] | None:
    """Return an output with one line for each row, or None for one such as the list of classes."""
    if output.ndim == 3 and output.shape[0] != count == output.shape[1]:  # labels by rows by classes
        output = output.swapaxes(0, 1)
    per_row = output.size and (count == 1 or count in (output.size, *output.shape[:1]))
    return output.reshape(count, -1) if per_row else None


def _is_one_row(tensor: Tensor, feed: NDArray[Any]) -> bool:
    """Tell whether an input has no batch axis, as in a network that was exported on one example."""
    return len(tensor.shape) == 1 and feed.shape[1] > 1


def _cause(error: Exception) -> str:
    """Return the runtime's message without its codes and the places in its own source."""
    text = re.sub(
        r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|h):\d+ (?:.*?\(.*?\)+(?: const)? )?", "", str(error)
    )
    return " ".join(text.split())[:300]
