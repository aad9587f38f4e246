"""Results that attacks and their reruns share."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

_remembered: dict[int, dict[Hashable, Any]] = {}


def once(owner: object, key: Hashable, compute: Callable[[], T]) -> T:
    """Remembers a result for as long as what it was computed from lives."""
    results = _results(owner)
    if key not in results:
        results[key] = compute()
    result: T = results[key]
    return result


def once_in_detail(owner: object, key: Hashable, compute: Callable[[], T], *, brief: bool) -> T:
    """A full result also serves where a brief one is asked for."""
    return once(owner, (key, brief and (key, False) not in _results(owner)), compute)


def _results(owner: object) -> dict[Hashable, Any]:
    if id(owner) not in _remembered:
        weakref.finalize(owner, _remembered.pop, id(owner))
    return _remembered.setdefault(id(owner), {})
