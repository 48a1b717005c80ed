"""ANYGPU_CHECK: has the shim repeat each operator on PyTorch's CPU."""

import inspect
import os

from anygpu import _native

# PyTorch wraps some of its functions in contextlib's decorators.
NOT_THE_PROGRAM = {"torch", "anygpu", "anygpu_launcher", "contextlib"}


def is_asked_for() -> bool:
    setting = os.environ.get("ANYGPU_CHECK") or "0"
    if setting not in ("0", "1"):
        raise RuntimeError(f"anygpu: ANYGPU_CHECK must be 0 or 1, not {setting!r}")
    return setting == "1"


def _line_of_the_program() -> str:
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in NOT_THE_PROGRAM:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "no line of Python"


def start() -> None:
    _native.start_checking(_line_of_the_program)
