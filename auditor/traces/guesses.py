"""Guessing from a trace's first lines what its columns are."""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from auditor.core.names import fold
from auditor.tables.layout import Layout

USER = r"(user|customer|household|member|account|visitor|client|shopper|person|device|u)(id|key|no|number)?"
TIME = r".*(timestamp|datetime)|(event|invoice|order|transaction|request|click)?(time|date)|ts|t|createdat"
ACTION = r"btag|action|event|behaviou?r|(event|behaviou?r|action)type"
NOT_A_TABLE = (
    r"label|target|y|click(ed)?|(non)?clk|rating|.*(price|quantity|amount|description)|index|unnamed.*"
    r"|(query|session|request|invoice|order|basket|transaction|event)(id|no|number)?|i[0-9]+"
)
SENSITIVE = "age|gender|sex|income|salary|race|ethnic(ity)?|religion|marital|health|disability|nationality"
USUAL_COLUMNS = ("user", "user_id", "item", "item_id", "time", "timestamp", "table", "row", "query", "gender")
CRITEO = ("label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27)))
FEW_VALUES = 100
"""Traits such as age or region have at most about this many values, and items have more."""
STATIC_SHARE = 0.9
"""A table is static if this share of the returning users keep one value."""
LIST = "a list, oldest first"
EMPTY = "it is empty"


@dataclass(frozen=True)
class TableGuess:
    """What a column of a trace probably is, and why."""

    role: str | None
    """None for a column that is probably no table."""
    reason: str
    separator: str | None = None
    hexadecimal: bool = False
    is_list: bool = False


def column_named(pattern: str, columns: list[str]) -> str | None:
    """Return the first column whose folded name matches the pattern."""
    return next((column for column in columns if re.fullmatch(pattern, fold(column))), None)


def named_as_no_table(column: str) -> bool:
    """Tell whether the name is usual for a label, an amount, an action or the id of a request."""
    return column_named(f"{NOT_A_TABLE}|{ACTION}", [column]) is not None


def is_sensitive(column: str) -> bool:
    """Tell whether a word of the column's name is a commonly protected attribute."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", column)
    return any(re.fullmatch(SENSITIVE, word.lower()) for word in words)


def column_names(layout: Layout) -> tuple[str, ...]:
    """Return names for the columns of a file that has no header."""
    width = len(layout.columns)
    if layout.delimiter == "\t" and width in (len(CRITEO), len(CRITEO) - 1):  # test files have no label
        return CRITEO[-width:]
    return tuple(f"column_{number}" for number in range(1, width + 1))


def time_column(sample: pa.Table) -> str | None:
    """Find the time column by its name, its type, or values that look like dates or epoch times."""
    dates = r"1[0-9]{9}([0-9]{3})?([.][0-9]+)?|[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{2,4}([ T].*)?"
    typed = (name for name in sample.column_names if pa.types.is_temporal(sample[name].type))
    dated = (name for name in sample.column_names if _matching_share(sample[name], dates) > 0.99)
    return column_named(TIME, sample.column_names) or next(typed, None) or next(dated, None)


def guess_table(sample: pa.Table, column: str, user: str | None) -> TableGuess:
    """Guess whether a column feeds an embedding table, in which role, and how its cells are written."""
    if named_as_no_table(column) and not pa.types.is_nested(sample[column].type):
        return TableGuess(None, "its name suggests no embedding table")
    return guess_from_cells(sample, column, user)


def guess_from_cells(sample: pa.Table, column: str, user: str | None) -> TableGuess:
    """Guess as `guess_table` does, even where the column is named as no table is."""
    cells = sample[column]
    if pa.types.is_nested(cells.type):
        entries = getattr(cells.type, "value_type", cells.type)
        if pa.types.is_floating(entries) or pa.types.is_nested(entries):
            return TableGuess(None, "it holds no ids")
        filled = len(pc.list_flatten(cells))
        return TableGuess("dynamic", LIST, is_list=True) if filled else TableGuess(None, EMPTY)
    if cells.null_count == len(cells):
        return TableGuess(None, EMPTY)
    if (
        _matching_share(cells, r"-?[0-9]+[.,][0-9]*[1-9][0-9]*") > 0.1
        and _matching_share(cells, "[^,]*,.*,.*") == 0
    ):
        return TableGuess(None, "it holds fractions, not ids")
    if _matching_share(cells, r"\[.*\]") == 1:
        return TableGuess("dynamic", LIST, is_list=True)
    for separator in "|^;, ":
        entry = "[^ |]+" if separator == "|" else "[A-Za-z_]*[0-9][0-9A-Za-z_]*"
        glue = re.escape(separator) if separator != " " else " "
        if (
            _matching_share(cells, f"{entry}({glue}{entry})*") == 1
            and _matching_share(cells, f".*{glue}.*") > 0
        ):
            return TableGuess("dynamic", LIST, separator, is_list=True)
    hexadecimal = _matching_share(cells, "[0-9a-f]{8}") == 1 and _matching_share(cells, "[0-9]+") < 1
    return TableGuess(*_role(sample, column, user), hexadecimal=hexadecimal)


def users_keep_one_value(users: pa.ChunkedArray, cells: pa.ChunkedArray) -> bool | None:
    """Tell whether nearly all returning users have the same value each time. None if nobody returns."""
    pairs = pa.table({"user": users, "value": cells}).drop_null()
    counts = pairs.group_by("user").aggregate([("value", "count"), ("value", "count_distinct")])
    returning = counts.filter(pc.field("value_count") > 1)["value_count_distinct"].to_numpy()
    return bool((returning == 1).mean() >= STATIC_SHARE) if len(returning) else None


def _role(sample: pa.Table, column: str, user: str | None) -> tuple[str, str]:
    texts = pc.cast(sample[column], pa.string())
    if user and (steady := users_keep_one_value(sample[user], texts)) is not None:
        return ("static", "users keep one value") if steady else ("dynamic", "it varies for one user")
    if is_sensitive(column) or (user and pc.count_distinct(texts).as_py() <= FEW_VALUES):
        return "static", "it looks like a trait of the user"
    return "dynamic", "nothing shows that users keep one value"


def _matching_share(cells: pa.ChunkedArray, pattern: str) -> float:
    """Return the share of the filled cells that match the pattern."""
    if pa.types.is_nested(cells.type):
        return 0
    texts = pc.utf8_trim_whitespace(pc.cast(cells.slice(0, 5000), pa.string()))
    return float(pc.mean(pc.match_substring_regex(texts, f"^({pattern})$")).as_py() or 0)
