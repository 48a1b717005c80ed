"""`torch.anygpu`: what `torch.cuda` is to CUDA. A process has one device."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypedDict

import torch

from anygpu import _native
from anygpu._native import Statistic

Device = torch.device | str | int | None

# Activation checkpointing keeps the generator's state only for a module that says this.
_initialized = True


class Stats(TypedDict):
    route: str
    kernels: int
    compiles: int
    cpu_fallbacks: dict[str, int]
    peak_device_bytes: int


def stats() -> Stats:
    """Wait for the device, and return what it has done since the process began."""
    synchronize()
    return {
        "route": _native.route(),
        "kernels": _native.statistic(Statistic.KERNELS),
        "compiles": _native.statistic(Statistic.COMPILES),
        "cpu_fallbacks": _native.fallback_counts(),
        "peak_device_bytes": _native.statistic(Statistic.PEAK_DEVICE_BYTES),
    }


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Device) -> None:
    index = torch.device(device).index if isinstance(device, str | torch.device) else device
    if index is not None and index > 0:
        raise RuntimeError(f"anygpu: there is one device in a process, so {device} does not exist")


@contextlib.contextmanager
def device(device: Device) -> Iterator[None]:
    set_device(device)
    yield


def synchronize(device: Device = None) -> None:
    torch.accelerator.synchronize()


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def _is_in_bad_fork() -> bool:
    return _native.is_forked_child()
