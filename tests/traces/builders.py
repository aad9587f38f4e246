"""Small traces for tests, loaded as the product loads them."""

from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from auditor.core.kinds import Settings
from auditor.traces.attacks.signals import batch_views
from auditor.traces.load import load
from auditor.traces.queries import read_counts
from auditor.traces.target import TraceTarget


def target_in(folder, target):
    content = {"kind": "trace", "trace": "trace.parquet", **target}
    return TraceTarget.model_validate(content, context={"folder": Path(folder)})


@contextmanager
def loaded(columns, target, *, files=None, settings=None):
    """A trace of these columns; `files` holds the columns of further Parquet files, by name.

    For example: `with loaded({"item": [7]}, {"tables": {"item": {"role": "dynamic"}}}) as trace`.
    """
    with TemporaryDirectory() as folder:
        for name, content in {"trace.parquet": columns, **(files or {})}.items():
            pq.write_table(pa.table(content), Path(folder, name))
        with load(target_in(folder, target), settings or Settings()) as trace:
            yield trace


def lines(trace, frame, *columns):
    """The frame's lines as sorted tuples."""
    table = trace.engine.collect(frame.select(*columns) if columns else frame)
    found = [tuple(line.values()) for line in table.to_pylist()]
    return sorted(found, key=lambda line: [(cell is not None, cell) for cell in line])


def contents(trace):
    """All that attacks can see of a trace, for comparing two."""
    frames = {"profiles": trace.profiles, "read counts": read_counts(trace)} | {
        f"groups {name}": f for name, f in trace.groups.items()
    }
    for name, table in trace.dynamic.items():
        frames |= {f"accesses {name}": table.accesses, f"vocabulary {name}": table.vocabulary}
    found = {name: lines(trace, frame) for name, frame in frames.items() if frame is not None}
    if trace.target.user and trace.target.time:
        (view,) = batch_views(trace, 0)
        found |= {f"reads {name}": view.reads(name).rows.tolist() for name in trace.dynamic}
        found["whole histories"] = trace.recorded.whole_histories
    priors = {name: table.prior.to_pylist() for name, table in trace.dynamic.items() if table.prior}
    counts = trace.events, trace.users, trace.events_without_user, trace.recorded.people.users_without_profile
    return {**found, "priors": priors, "counts": counts}
