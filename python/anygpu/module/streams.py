"""Streams and events. The engine has one in-order queue, which every stream stands for."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from anygpu._patching import constructor_for
from anygpu.module.devices import Device, check_device

__all__ = [
    "Event",
    "Stream",
    "current_stream",
    "default_stream",
    "is_current_stream_capturing",
    "set_stream",
    "stream",
]


class Stream(torch.Stream):
    def __new__(cls, device: Device = None, priority: int = 0, **identity: Any) -> "Stream":
        check_device(device)
        return super().__new__(cls, **(identity or {"device": "anygpu", "priority": priority}))


def _new_event(
    cls: type, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
) -> torch.Event:
    return torch.Event.__new__(
        cls, "anygpu", enable_timing=enable_timing, blocking=blocking, interprocess=interprocess
    )


# Not a plain subclass, whose instances `elapsed_time` would refuse.
Event: type[torch.Event] = constructor_for(torch.Event, _new_event)


def _numbered(number: int) -> Stream:
    device_type = torch.accelerator.current_stream().device_type
    return Stream(stream_id=number, device_index=0, device_type=device_type)


def current_stream(device: Device = None) -> Stream:
    check_device(device)
    return _numbered(torch.accelerator.current_stream().stream_id)


def default_stream(device: Device = None) -> Stream:
    check_device(device)
    return _numbered(0)


def set_stream(stream: torch.Stream | None) -> None:
    if stream is not None:
        torch.accelerator.set_stream(_numbered(stream.stream_id))


@contextlib.contextmanager
def stream(stream: torch.Stream | None) -> Iterator[None]:
    previous = current_stream()
    set_stream(stream)
    try:
        yield
    finally:
        set_stream(previous)


def is_current_stream_capturing() -> bool:
    return False
