"""Choosing and describing the device, of which a process has one."""

import contextlib
import dataclasses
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
    # For scripts that were written for CUDA: no compute capability, so none of its features.
    major: int = 0
    minor: int = 0
    multi_processor_count: int = 1


def check_device(device: Device) -> None:
    index = torch.device(device).index if isinstance(device, str | torch.device) else device
    if index is not None and index > 0:
        raise RuntimeError(
            f"anygpu: there is one device in a process, so device {index} does not exist;"
            " ANYGPU_DEVICE chooses which"
        )


def is_available() -> bool:
    """Return True: without a GPU, the device runs on the CPU."""
    return True


def is_initialized() -> bool:
    return True


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True


def init() -> None:
    """Open the GPU now, rather than on first use."""
    _native.open_device()


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Device) -> None:
    check_device(device)


class device(contextlib.nullcontext[None]):
    """A context in which `device` is the current one, as it always is."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        check_device(device)
        self.idx = 0


class device_of(device):
    def __init__(self, obj: object) -> None:
        super().__init__(None)


def synchronize(device: Device = None) -> None:
    """Run all queued work and wait for it. Failures that its calls could not see are raised."""
    check_device(device)
    torch.accelerator.synchronize()


def get_device_name(device: Device = None) -> str:
    return get_device_properties(device).name


def get_device_properties(device: Device = None) -> DeviceProperties:
    check_device(device)
    return DeviceProperties(_native.description(), _native.route(), _native.memory_bytes())
