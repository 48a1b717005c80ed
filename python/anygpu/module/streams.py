"""Streams and events. A device has one in-order queue, which all its streams stand for."""

from typing import Any

import torch

from anygpu._patching import constructor_for
from anygpu.module.devices import Device, current_device, index_of, set_device

__all__ = [
    "Event",
    "Stream",
    "current_stream",
    "default_stream",
    "set_stream",
    "stream",
]


class Stream(torch.Stream):
    def __new__(cls, device: Device = None, priority: int = 0, **identity: Any) -> "Stream":
        place = torch.device("anygpu", index_of(device))
        return super().__new__(cls, **(identity or {"device": place, "priority": priority}))

    priority = 0

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, 0

    @property
    def cuda_stream(self) -> int:
        """A number that tells streams apart. It is no driver's handle."""
        return self.stream_id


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


class StreamContext:
    """A context in which a stream is the current one. It may be entered again once it is left."""

    def __init__(self, stream: torch.Stream | None) -> None:
        self.stream = stream

    def __enter__(self) -> None:
        self._index = current_device()
        self._previous = current_stream(self.stream and self.stream.device_index)
        set_stream(self.stream)

    def __exit__(self, *exception: object) -> None:
        set_stream(self._previous)
        set_device(self._index)


def stream(stream: torch.Stream | None) -> StreamContext:
    return StreamContext(stream)
