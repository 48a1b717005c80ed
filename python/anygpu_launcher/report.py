"""The launcher's first and last lines."""

import atexit
import contextlib
import functools
import os
import sys
import tempfile
import uuid
from pathlib import Path

import torch
from anygpu import _identity, _native, module

from anygpu_launcher import profile
from anygpu_launcher.settings import Settings, is_check_asked_for

MOST_OPERATORS_NAMED = 5

_operators = torch.library.Library("anygpu", "FRAGMENT")


def _say(line: str) -> None:
    # The program may have replaced or closed either stream.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    with contextlib.suppress(OSError, ValueError):
        print(line, file=sys.__stderr__, flush=True)


def _choice(notices: str, end_of_search: str) -> str:
    route = _native.route()
    hardware = f"the CPU ({_native.description()})" if route == "cpu" else _native.description()
    choice = f"running on {hardware} by the {route} route"
    if os.environ.get("ANYGPU_DEVICE"):
        choice += ", as ANYGPU_DEVICE asks"
    elif route == "cpu":
        return f"{choice}, since no GPU is usable: {notices or end_of_search}"
    return f"{choice}; {notices}" if notices else choice


def _announce(first_process: int | None, notices: str, end_of_search: str) -> None:
    _say(f'anygpu: {_choice(notices, end_of_search)}; it appears as "{_identity.name}"')
    if (sign := Settings.inherited().sign_of_use) and os.getpid() != first_process:
        with contextlib.suppress(OSError):  # it was made before, or its folder has gone
            Path(sign).touch(0o600, exist_ok=False)


def _why_unused() -> str:
    program = Path(sys.argv[0]).name if sys.argv[0] not in ("", "-c", "-m") else "Python"
    unused = f"{program} imported torch and never used the GPU"
    if not module.devices.is_any_visible():
        return f"{unused}, which CUDA_VISIBLE_DEVICES hides"
    other = "mps" if _identity.name == "cuda" else "cuda"
    return f'{unused}, which was there as "{_identity.name}"; try --as {other} or --default-device'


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


def _end(process: int, trace: Path | None, checks: bool, own_sign: Path | None) -> None:
    if os.getpid() != process:
        return
    has_opened = bool(_native.open_indices())
    descendants_have = bool(own_sign and own_sign.exists())
    if own_sign:
        own_sign.unlink(missing_ok=True)
    # After Ctrl-C, nobody wants to wait for the queue.
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        return
    if not has_opened:
        if own_sign and not descendants_have:
            _say(f"anygpu: {_why_unused()}")
        return
    try:
        _say(f"anygpu: {_summary()}")
        if own_sign and not descendants_have and not module.stats()["peak_device_bytes"]:
            _say(f"anygpu: {_why_unused()}")
    except RuntimeError as error:
        _say(f"{error} (in work that the program queued and never read)")
    if checks:
        _say(f"anygpu: {_verdict()}")
    if trace:
        _say(profile.table(trace))


def begin(trace: Path | None) -> None:
    """Say which device it is, once that is opened. The summary follows the program's exit handlers.

    With a `trace`, a profile follows that.
    """
    own_sign = None
    if not Settings.inherited().sign_of_use:
        own_sign = Path(tempfile.gettempdir(), f"anygpu-{uuid.uuid4()}")
        Settings.inherited().changed(sign_of_use=str(own_sign)).pass_on()
    _operators.define("announce(str notices, str end_of_search) -> ()")
    first_process = os.getpid() if own_sign else None
    _operators.impl("announce", functools.partial(_announce, first_process), "CPU")
    _native.announce_first_device()
    atexit.register(_end, os.getpid(), trace, is_check_asked_for(), own_sign)
