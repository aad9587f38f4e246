"""What the recorder writes into a trace's Parquet footer, and what the report says of it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow.parquet as pq
from pydantic import ConfigDict, Field, ValidationError

from auditor.core.errors import InputError, Problem
from auditor.core.records import Record

FOOTER_KEY = "auditor.recording"


class Recording(Record):
    """The model that a trace was recorded from, and its tables that the trace lacks."""

    model_config = ConfigDict(extra="ignore")  # a later release may add keys

    model_sha256: str = Field(pattern="^[0-9a-f]{64}$")
    left_out: tuple[str, ...] = ()
    """Tables that were read, and that the trace does not show."""
    unread: tuple[str, ...] = ()
    """Embedding layers of which no read was seen."""


def read_recordings(files: Iterable[Path]) -> list[Recording]:
    """Return the distinct recordings among a trace's files."""
    found = []
    for path in files:
        footer = pq.read_metadata(path).metadata if path.suffix == ".parquet" else None
        if text := (footer or {}).get(FOOTER_KEY.encode()):
            try:
                found.append(Recording.model_validate_json(text))
            except ValidationError:
                raise InputError(Problem("the recorder's entry in its footer is damaged", path)) from None
    return list(dict.fromkeys(found))


def recording_notes(recordings: Iterable[Recording]) -> Iterator[str]:
    """Yield a sentence for each model that the trace was recorded from."""
    for model in dict.fromkeys(recording.model_sha256 for recording in recordings):
        yield f"The trace was recorded from the model with the SHA-256 hash {model}."


def recording_warnings(recordings: list[Recording]) -> Iterator[str]:
    """Yield a sentence for each way in which tables of the model are missing from the trace."""
    if names := sorted({name for recording in recordings for name in recording.left_out}):
        yield f"The model also read tables that were not recorded, and so are not tested: {', '.join(names)}."
    if names := sorted({name for recording in recordings for name in recording.unread}):
        yield f"These layers were not read during the recording, and so are not tested: {', '.join(names)}."
