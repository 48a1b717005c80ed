"""The launcher's first and last lines."""

import atexit
import contextlib
import os
import sys
from pathlib import Path

from anygpu import _check, _native, module

from anygpu_launcher import profile

MOST_OPERATORS_NAMED = 5


def _say(line: str) -> None:
    # The program may have replaced or closed either stream.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    with contextlib.suppress(OSError, ValueError):
        print(line, file=sys.__stderr__, flush=True)


def _choice() -> str:
    notices = _native.open_device_quietly()
    # The search for a GPU ends with the failure that says why there are no more.
    end_of_search = _native.latest_failure()
    route = _native.route()
    hardware = f"the CPU ({_native.description()})" if route == "cpu" else _native.description()
    choice = f"running on {hardware} by the {route} route"
    if os.environ.get("ANYGPU_DEVICE"):
        choice += ", as ANYGPU_DEVICE asks"
    elif route == "cpu":
        return f"{choice}, since no GPU is usable: {'; '.join(notices) or end_of_search}"
    return "; ".join([choice, *notices])


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _commonest(counts: dict[str, int]) -> str:
    names = sorted(counts, key=lambda name: -counts[name])
    named = [f"{name} {counts[name]:,}" for name in names[:MOST_OPERATORS_NAMED]]
    return f" ({', '.join(named)}{', ...' if len(names) > len(named) else ''})" if names else ""


def _summary() -> str:
    stats = module.stats()
    counts = stats["cpu_fallbacks"]
    fallbacks = _counted(sum(counts.values()), "CPU fallback") + _commonest(counts)
    peak = stats["peak_device_bytes"] / 2**20
    return f"{_counted(stats['kernels'], 'kernel')}, {fallbacks}, peak memory {peak:,.1f} MiB"


def _verdict() -> str:
    found = module.check_stats()
    parts = [f"{_counted(sum(found['agreed'].values()), 'operator')} agreed with PyTorch's CPU"]
    for counts, outcome in (
        (found["disagreed"], "disagreed"),
        (found["random"], "drew random numbers and agreed in shape and dtype"),
        (found["uncompared"], "could not be compared"),
    ):
        if counts:
            parts.append(f"{sum(counts.values()):,} {outcome}{_commonest(counts)}")
    return "; ".join(parts)


def _end(process: int, trace: Path | None, checks: bool) -> None:
    # After Ctrl-C, nobody wants to wait for the queue.
    if os.getpid() != process or isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        return
    try:
        _say(f"anygpu: {_summary()}")
    except RuntimeError as error:
        _say(f"{error} (in work that the program queued and never read)")
    if checks:
        _say(f"anygpu: {_verdict()}")
    if trace:
        _say(profile.table(trace))


def begin(trace: Path | None) -> None:
    """Open the device and say which it is. The summary follows the program's exit handlers.

    With a `trace`, a profile follows that.
    """
    _say(f"anygpu: {_choice()}")
    atexit.register(_end, os.getpid(), trace, _check.is_asked_for())
