"""What the recorder writes into a trace's Parquet footer, and what the report says of it."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from pydantic import ConfigDict, Field, ValidationError

from auditor.core.errors import InputError, Problem
from auditor.core.records import Record
from auditor.tables.files import open_parquet
from auditor.tables.formats import format_of, suffix
from auditor.traces.io.paths import TENSORS

FOOTER_KEY = "auditor.recording"


class RecordedColumn(Record):
    """A column of the trace that holds the rows which a table was read at."""

    model_config = ConfigDict(extra="ignore")

    name: str
    size: int | None = None
    padding: int | None = None
    raw: str | None = None
    """The column of the ids that were hashed to those rows."""


class Recording(Record):
    """The model that a trace was recorded from, its tables in the trace, and those that the trace lacks."""

    model_config = ConfigDict(extra="ignore")  # a later release may add keys

    model_sha256: str = Field(pattern="^[0-9a-f]{64}$")
    columns: tuple[RecordedColumn, ...] = ()
    """Empty in a recording of release 0.2."""
    left_out: tuple[str, ...] = ()
    """Tables that were read, and that the trace does not show."""
    unread: tuple[str, ...] = ()
    """Embedding layers and bare parameters of which no read was seen."""


def read_recording(path: Path) -> Recording | None:
    """Return what the recorder says of a file, or None if it did not write it."""
    if suffix(path) in TENSORS or format_of(path) != "parquet":
        return None
    with open_parquet(path) as file:
        text, names = (file.metadata.metadata or {}).get(FOOTER_KEY.encode()), set(file.schema_arrow.names)
    if not text:
        return None
    try:
        recording = Recording.model_validate_json(text)
    except ValidationError:
        raise InputError(Problem("the recorder's entry in its footer is damaged", path)) from None
    # A copy of the file may keep the footer and lose columns.
    lost = [column.name for column in recording.columns if column.name not in names]
    kept = [
        column if column.raw in names else column.model_copy(update={"raw": None})
        for column in recording.columns
        if column.name in names
    ]
    return recording.model_copy(update={"columns": tuple(kept), "left_out": (*recording.left_out, *lost)})


def recording_notes(recordings: Iterable[Recording]) -> Iterator[str]:
    """Yield a sentence for each model that the trace was recorded from."""
    for model in dict.fromkeys(recording.model_sha256 for recording in recordings):
        yield f"The trace was recorded from the model with the SHA-256 hash {model}."


def recording_warnings(recordings: Collection[Recording]) -> Iterator[str]:
    """Yield a sentence for each way in which tables of the model are missing from the trace."""
    if names := sorted({name for recording in recordings for name in recording.left_out}):
        yield f"The model also read tables that were not recorded, and so are not tested: {', '.join(names)}."
    if names := sorted({name for recording in recordings for name in recording.unread}):
        yield f"No read of these tensors was seen, and so they are not tested: {', '.join(names)}."
