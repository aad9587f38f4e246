"""The target file of a trace."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from auditor.core.context import Context
from auditor.core.names import fold
from auditor.core.records import LocalPath, Record
from auditor.traces.table_spec import Cells, Names, TableSpec, as_list

MAX_TABLES = 2000


def _as_history(history: object) -> object:
    if isinstance(history, str) and history != "none":
        raise ValueError("expected `none`, or keys such as `table` and `length`")
    return {"length": 0} if history == "none" else history


TimeFormat = Annotated[str, StringConstraints(pattern=r"^(s|ms|us|ns|excel|(%[YymdbBHIMSfpz]|[ T:/.,_-])+)$")]


class ReadSpec(Record):
    """How to read files that do not describe themselves."""

    delimiter: Annotated[str, StringConstraints(pattern=r'^[^"\r\n]{1,10}$')] | None = None
    columns: Names = ()
    """The names of all columns, in order, of a file without a header."""
    case_sensitive: bool = False
    """Categories that differ only in case or Unicode form are meant to be different."""
    time_format: TimeFormat | None = None
    """s, ms, us or ns since the epoch, excel (days), or a pattern such as '%d/%m/%Y %H:%M'."""
    table: str | None = None
    """With one line for each access: the column that names the table. Default: `table`."""
    value: str | None = None
    """With one line for each access: the column of what was read. Default: `row`, or `value`."""
    query: str | None = None
    """With one line for each access: the column that ties a query's lines together. Default: `query`."""
    position: str | None = None
    """With one line for each access: the place in a list, oldest first. Default: `position`."""


class ProfileSpec(Record):
    """A table with one line for each user, which supplies static tables and sensitive attributes."""

    file: LocalPath
    user: str | None = None
    """Its column of user ids; the default is the trace's."""
    read: ReadSpec = ReadSpec()


class HistorySpec(Record):
    """The table whose last accesses every query of a user reads again."""

    table: str | None = None
    """Without it, every dynamic table is assumed to hold a history."""
    when: dict[str, Cells] = {}
    """Only events with one of these values in each of these columns join the history."""
    length: Annotated[int, Field(ge=0)] | None = None
    """How many past accesses a query reads again."""
    lists: bool | None = None
    """True if each line holds the whole history, false if only new events. Default: true for a list."""


class Observer(Record):
    """How finely the observer sees memory: single rows, or only their pages."""

    granularity: Literal["row", "page"] = "row"
    page_bytes: Annotated[int, Field(ge=1, le=2**30)] = 4096


class TraceTarget(Record):
    """A log of the embedding rows that a recommender read."""

    kind: Literal["trace"]
    name: str | None = None
    context: Context = Context()
    trace: Annotated[
        tuple[LocalPath, ...],
        Field(min_length=1),
        BeforeValidator(as_list, json_schema_input_type=list[str] | str),
    ]
    """A file, folder or glob, or a list of them."""
    read: ReadSpec = ReadSpec()
    values: Literal["raw", "rows"] | None = None
    """raw: before hashing. rows: the embedding rows as recorded. Required where a table has a hash."""
    time: str | None = None
    user: str | None = None
    """Ground truth, for scoring."""
    profiles: ProfileSpec | None = None
    sensitive: Names = ()
    tables: Annotated[dict[str, TableSpec], Field(min_length=1, max_length=MAX_TABLES)]
    history: Annotated[
        HistorySpec, BeforeValidator(_as_history, json_schema_input_type=HistorySpec | Literal["none"])
    ] = HistorySpec()
    """`none` if no query reads earlier rows again."""
    ignore: Names = ()
    """Columns of the trace that feed no table."""
    observer: Observer = Observer()
    sample: bool = False
    """The trace holds only some of the users."""

    @property
    def raw(self) -> bool:
        """The trace holds values before hashing, as does one without hashes once it is given one."""
        return self.values == "raw" if self.values else any(spec.hash for spec in self.tables.values())

    @property
    def history_table(self) -> str | None:
        """The table that `history` names, or else the first dynamic one, even if it is dropped."""
        dynamic = (name for name, spec in self.tables.items() if spec.role == "dynamic")
        return self.history.table or next(dynamic, None)

    def features(self) -> list[tuple[str, ...]]:
        """Group the tables in use by what they encode: by their `feature`, or by equal `columns`."""
        groups: list[tuple[set[object], set[str]]] = []
        for name, spec in self.tables.items():
            marks: set[object] = {spec.feature or name, tuple(map(fold, spec.columns or (name,)))}
            names = set() if spec.drop else {name}
            for group in [group for group in groups if group[0] & marks]:
                groups.remove(group)
                marks, names = marks | group[0], names | group[1]
            groups.append((marks, names))
        place = {name: number for number, name in enumerate(self.tables)}
        features = [tuple(sorted(names, key=place.__getitem__)) for _, names in groups if names]
        return sorted(features, key=lambda names: place[names[0]])

    def in_use(self, role: Literal["static", "dynamic"]) -> dict[str, TableSpec]:
        """Return the tables of one role that the model reads."""
        return {name: spec for name, spec in self.tables.items() if spec.read_as == role and not spec.drop}

    def with_tables(self, changes: Mapping[str, dict[str, object]]) -> "TraceTarget":
        """Return a copy with some fields of some tables, or of new ones, set. They are not validated."""
        new = TableSpec(role="dynamic")
        tables = {name: self.tables.get(name, new).model_copy(update=each) for name, each in changes.items()}
        return self.model_copy(update={"tables": self.tables | tables})
