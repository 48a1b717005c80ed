"""What the device has done."""

from typing import TypedDict

from anygpu import _native
from anygpu._native import Statistic

__all__ = ["CheckStats", "Stats", "check_stats", "stats"]


class Stats(TypedDict):
    route: str
    kernels: int
    compiles: int
    cpu_fallbacks: dict[str, int]
    peak_device_bytes: int


def stats() -> Stats:
    """Wait for the devices in use, and return what they have done since the process began.

    The route is the current device's, and the peak is the highest of any.
    """
    route = _native.route()
    for index in _native.open_indices():
        _native.finish(index)

    def of_each(which: Statistic) -> list[int]:
        return [_native.statistic(which, index) for index in _native.open_indices()]

    return {
        "route": route,
        "kernels": sum(of_each(Statistic.KERNELS)),
        "compiles": sum(of_each(Statistic.COMPILES)),
        "cpu_fallbacks": _native.fallback_counts(),
        "peak_device_bytes": max(of_each(Statistic.PEAK_DEVICE_BYTES)),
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
