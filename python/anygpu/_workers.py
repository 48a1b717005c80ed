"""Reaches the processes that `multiprocessing` starts afresh, and no other program."""

import multiprocessing.spawn
from collections.abc import Callable
from typing import Any

from anygpu._patching import wrap


class _CallWhenUnpickled:
    def __init__(self, function: Callable[..., None], arguments: tuple[object, ...]) -> None:
        self.call = function, arguments

    def __reduce__(self) -> tuple[Callable[..., None], tuple[object, ...]]:
        return self.call


_additions: dict[str, _CallWhenUnpickled] = {}


def _with_additions(original: Callable[[str], dict[str, Any]], name: str) -> dict[str, Any]:
    return original(name) | _additions


def call_first_in_each(function: Callable[..., None], *arguments: object) -> None:
    """Have each worker make this call, and no earlier one, before it imports `__main__`."""
    if not _additions:
        # A worker unpickles this dictionary before all else, and ignores the keys it does not know.
        wrap(multiprocessing.spawn, "get_preparation_data", _with_additions)
        # A fork server would import `__main__` for its workers, without having made the call.
        multiprocessing.set_forkserver_preload([])
    _additions["anygpu"] = _CallWhenUnpickled(function, arguments)
