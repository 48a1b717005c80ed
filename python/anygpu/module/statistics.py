"""What the device has done."""

from typing import TypedDict

from anygpu import _native
from anygpu._native import Statistic
from anygpu.module.devices import synchronize

__all__ = ["CheckStats", "Stats", "check_stats", "stats"]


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


class CheckStats(TypedDict):
    """For each outcome, how many calls of each operator had it."""

    agreed: dict[str, int]
    random: dict[str, int]  # only their shapes and dtypes were compared
    uncompared: dict[str, int]  # PyTorch's CPU could not repeat them
    disagreed: dict[str, int]


def check_stats() -> CheckStats:
    """Return what ANYGPU_CHECK has found since the process began."""
    return {
        "agreed": _native.check_counts("agreed"),
        "random": _native.check_counts("random"),
        "uncompared": _native.check_counts("uncompared"),
        "disagreed": _native.check_counts("disagreed"),
    }
