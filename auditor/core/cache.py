"""Results that the attacks of one audit share with each other and with their reruns."""

from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Cache:
    """Remembers function calls, keyed by the function and all of its arguments.

    Pass a module-level function and never a closure, whose inputs the key would miss. Arguments must be
    hashable: a record that holds arrays or frames is declared with `eq=False`, and so counts by identity.
    """

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Return `function(*args, **kwargs)`, computing it only the first time."""
        key = function, args, frozenset(kwargs.items())
        if key not in self._results:
            self._results[key] = function(*args, **kwargs)
        result: T = self._results[key]
        return result

    def has(self, function: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Tell whether this call has been made, so that a full result can serve in place of a brief one."""
        return (function, args, frozenset(kwargs.items())) in self._results
