"""Choosing and describing devices."""

import dataclasses
import os
from typing import TypeAlias

import torch

from anygpu import _native

__all__ = [
    "current_device",
    "device",
    "device_count",
    "device_of",
    "get_device_name",
    "get_device_properties",
    "init",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "set_device",
    "synchronize",
]

Device: TypeAlias = torch.device | str | int | None


@dataclasses.dataclass(frozen=True)
class DeviceProperties:
    name: str
    route: str
    total_memory: int
    # Only the aliases claim a compute capability.
    major: int = 0
    minor: int = 0
    multi_processor_count: int = 1


def index_of(device: Device) -> int:
    """Return its index, which is the current one where it has none. Raise if there is no such."""
    index = torch.device(device).index if isinstance(device, str | torch.device) else device
    if index is None or index < 0:
        return current_device()
    with torch.accelerator.device_index(index):
        return index


def is_available() -> bool:
    """Return True: without a GPU, the device runs on the CPU."""
    return True


def is_any_visible() -> bool:
    """This opens nothing if it can help it, so that a child that is forked later has the GPU."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    return first == "0" or device_count() > 0


def is_initialized() -> bool:
    return True


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True


def init() -> None:
    """Open the GPU now, rather than on first use."""
    _native.open_device()


def device_count() -> int:
    return _native.device_count()


def current_device() -> int:
    return torch.accelerator.current_device_index()


def set_device(device: Device) -> None:
    torch.accelerator.set_device_index(index_of(device))


class device(torch.accelerator.device_index):
    """A context in which `device` is the current one."""

    def __init__(self, device: Device) -> None:
        super().__init__(index_of(device))


class device_of(device):
    def __init__(self, obj: torch.Tensor | torch.UntypedStorage) -> None:
        super().__init__(None if obj.device.type == "cpu" else obj.device)


def synchronize(device: Device = None) -> None:
    """Run all queued work and wait for it. Failures that its calls could not see are raised."""
    torch.accelerator.synchronize(index_of(device))


def synchronize_those_in_use() -> None:
    for index in _native.open_indices():
        synchronize(index)


def get_device_name(device: Device = None) -> str:
    return get_device_properties(device).name


def get_device_properties(device: Device = None) -> DeviceProperties:
    index = index_of(device)
    return DeviceProperties(
        _native.description(index), _native.route(index), _native.total_memory(index)
    )
