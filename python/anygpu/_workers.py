"""Reaches the processes that `multiprocessing` and `torchrun` start, and no other program."""

import multiprocessing.spawn
import os
from collections.abc import Callable
from typing import Any

from anygpu import module
from anygpu._patching import when_imported, wrap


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


def through_launcher(words: list[str], options: list[str]) -> list[str]:
    """Return Python's arguments, changed so that `anygpu run` runs their program."""
    flags = words[:1] if words[:1] == ["-u"] else []
    program = words[len(flags) :]
    return (
        words
        if program[:2] == ["-m", "anygpu"]
        else [*flags, "-m", "anygpu", "run", *options, *program]
    )


def launch_ranks_with(options: list[str]) -> None:
    """Have torchrun start its Python programs by `anygpu run`, with these options."""

    def launch(
        original: Callable[..., Any], config: Any, program: Any, words: list[Any], **keywords: Any
    ) -> Any:
        if isinstance(program, str) and words[:1] == ["-u"]:
            words = through_launcher(words, options)
        return original(config, program, words, **keywords)

    when_imported("torch.distributed.launcher.api", lambda api: wrap(api, "launch_agent", launch))


def take_own_gpu() -> None:
    """Ranks share GPUs only if there are too few."""
    rank = os.environ.get("LOCAL_RANK", "")
    if rank.isdecimal():
        module.set_device(int(rank) % module.device_count())
