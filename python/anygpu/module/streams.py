"""Streams and events. A device has one in-order queue, which all its streams stand for."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from anygpu._patching import constructor_for
from anygpu.module.devices import Device, current_device, index_of, set_device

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
        place = torch.device("anygpu", index_of(device))
        return super().__new__(cls, **(identity or {"device": place, "priority": priority}))


def _new_event(
    cls: type, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
) -> torch.Event:
    return torch.Event.__new__(
        cls, "anygpu", enable_timing=enable_timing, blocking=blocking, interprocess=interprocess
    )


# Not a plain subclass, whose instances `elapsed_time` would refuse.
Event: type[torch.Event] = constructor_for(torch.Event, _new_event)


def _numbered(number: int, index: int) -> Stream:
    device_type = torch.accelerator.current_stream().device_type
    return Stream(stream_id=number, device_index=index, device_type=device_type)


def current_stream(device: Device = None) -> Stream:
    index = index_of(device)
    return _numbered(torch.accelerator.current_stream(index).stream_id, index)


def default_stream(device: Device = None) -> Stream:
    return _numbered(0, index_of(device))


def set_stream(stream: torch.Stream | None) -> None:
    """Its device becomes the current one too."""
    if stream is not None:
        torch.accelerator.set_stream(_numbered(stream.stream_id, stream.device_index))


@contextlib.contextmanager
def stream(stream: torch.Stream | None) -> Iterator[None]:
    index = current_device()
    previous = current_stream(stream and stream.device_index)
    set_stream(stream)
    try:
        yield
    finally:
        set_stream(previous)
        set_device(index)


def is_current_stream_capturing() -> bool:
    return False
