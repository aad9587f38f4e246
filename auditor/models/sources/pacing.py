"""Keeping to a number of rows a second."""

import time
from collections import deque


class Pacer:
    """Spaces requests evenly, and lets no second hold more rows than the rate."""

    def __init__(self, rows_per_second: int) -> None:
        self._rate = rows_per_second
        self._recent: deque[tuple[float, int]] = deque()

    def wait(self, rows: int) -> None:
        """Sleep until so many rows, at most a second's worth, may be sent."""
        if not self._recent:
            return
        last, last_rows = self._recent[-1]
        start = last + last_rows / self._rate
        while sum(count for _, count in self._recent) + rows > self._rate:
            start = max(start, self._recent.popleft()[0] + 1)
        time.sleep(max(start - time.monotonic(), 0))

    def record(self, rows: int) -> None:
        """Note a request that has just been answered, and so has surely arrived."""
        now = time.monotonic()
        while self._recent and self._recent[0][0] < now - 1:
            self._recent.popleft()
        self._recent.append((now, rows))
