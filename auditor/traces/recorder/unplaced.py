"""Reads that belong to no query. They leak nothing as long as every pass repeats them."""

from collections.abc import Hashable, Sequence

import numpy as np

from auditor.traces.recorder.lookups import Lookup, refusal

Key = tuple[str, str]
"""A table's name, and how it was read."""
ROWS, PREFIX, OTHER = "rows", "prefix", "other"


class UnplacedReads:
    """Compares such reads from pass to pass, and names the tables in which they change."""

    def __init__(self) -> None:
        self._current: dict[Key, set[Hashable]] = {}
        self._first: dict[Key, set[Hashable]] = {}
        self._usual: set[Key] = set()
        self._changing: set[Key] = set()
        self._unexplained: set[Key] = set()
        self._passes = 0

    def note(self, table: str, how: str, read: Hashable) -> None:
        """Note some rows that Python picked, the length of a prefix, or another read."""
        self._current.setdefault((table, how), set()).add(read)

    def end_pass(self, lookups: Sequence[Lookup], queries: int) -> None:
        """Compare the pass with earlier ones. Raise `InputError` if Python picked other rows."""
        current, self._current = self._current, {}
        if not current and not lookups:
            return
        self._passes += 1
        if self._passes <= 2:  # the first pass may fill a cache
            self._usual = set(current)
        self._changing |= self._usual ^ current.keys()
        for (table, how), reads in current.items():
            # A prefix as long as the batch or its lists, as of position embeddings, tells no more than those.
            if how != PREFIX or not reads <= {queries, *map(_longest_bag, lookups)}:
                self._unexplained.add((table, how))
            if self._first.setdefault((table, how), reads) == reads:
                continue
            if how == ROWS:
                cause = (
                    "it is read at places that change, and not by a tensor whose first axis is the queries"
                )
                raise refusal(table, cause)
            self._changing.add((table, how))

    def left_out(self) -> set[str]:
        """Return the tables whose reads may depend on the input. One pass cannot show that they do not."""
        return {
            table for table, how in self._unexplained if self._passes < 2 or (table, how) in self._changing
        }


def _longest_bag(lookup: Lookup) -> int:
    return int(np.diff(lookup.starts, append=len(lookup.rows)).max(initial=0))
