"""What the device has done."""

from typing import TypedDict

from anygpu import _native
from anygpu._native import Statistic

__all__ = ["Stats", "stats"]


class Stats(TypedDict):
    route: str
    kernels: int
    compiles: int
    cpu_fallbacks: dict[str, int]
    peak_device_bytes: int


def stats() -> Stats:
    """Wait for the device, and return what it has done since the process began."""
    _native.wait()
    return {
        "route": _native.route(),
        "kernels": _native.statistic(Statistic.KERNELS),
        "compiles": _native.statistic(Statistic.COMPILES),
        "cpu_fallbacks": _native.fallback_counts(),
        "peak_device_bytes": _native.statistic(Statistic.PEAK_DEVICE_BYTES),
    }
