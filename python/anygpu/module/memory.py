"""Memory statistics, in bytes.

"Allocated" is what live tensors hold, whether or not they have been computed yet. "Reserved" is
what has been taken from the driver.
"""

from typing import Any

import torch

from anygpu import _native
from anygpu.module.devices import Device, index_of

__all__ = [
    "empty_cache",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "memory_summary",
    "reset_accumulated_memory_stats",
    "reset_peak_memory_stats",
]


_fractions: dict[int, float] = {}


def set_memory_fraction(fraction: float, device: Device = None) -> None:
    """Keep to this share of the device's memory, and spill the rest to the host."""
    index = index_of(device)
    _native.set_budget(index, round(fraction * _native.total_memory(index)))
    _fractions[index] = float(fraction)


def get_memory_fraction(device: Device = None) -> float:
    return _fractions.get(index_of(device), 1.0)


def memory_stats(device: Device = None) -> dict[str, Any]:
    """Return CUDA's table. Only the current and peak bytes of its "all" rows are kept.

    "moved_bytes" is added: what has gone to host memory and back, to keep within the budget.
    """
    table = torch.accelerator.memory_stats(index_of(device))
    table["moved_bytes"] = _native.statistic(_native.Statistic.MOVED_BYTES, index_of(device))
    return table


def memory_allocated(device: Device = None) -> int:
    return memory_stats(device)["allocated_bytes.all.current"]


def max_memory_allocated(device: Device = None) -> int:
    return memory_stats(device)["allocated_bytes.all.peak"]


def memory_reserved(device: Device = None) -> int:
    return memory_stats(device)["reserved_bytes.all.current"]


def max_memory_reserved(device: Device = None) -> int:
    return memory_stats(device)["reserved_bytes.all.peak"]


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    table = memory_stats(device)
    return "\n".join(
        f"{kind.capitalize()}: {table[f'{kind}_bytes.all.current']:,} bytes,"
        f" peak {table[f'{kind}_bytes.all.peak']:,}"
        for kind in ("allocated", "reserved")
    )


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """Return the free and the total memory. What other processes use counts as free."""
    return torch.accelerator.get_memory_info(index_of(device))


def reset_peak_memory_stats(device: Device = None) -> None:
    torch.accelerator.reset_peak_memory_stats(index_of(device))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    torch.accelerator.reset_accumulated_memory_stats(index_of(device))


def empty_cache() -> None:
    """Wait for the device, and return all unused memory to the driver."""
    torch.accelerator.empty_cache()
