"""ANYGPU_CHECK: has the shim repeat each operator on PyTorch's CPU."""

import inspect

from anygpu import _native

# PyTorch wraps some of its functions in contextlib's decorators.
NOT_THE_PROGRAM = {"torch", "anygpu", "anygpu_launcher", "contextlib"}


def _line_of_the_program() -> str:
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in NOT_THE_PROGRAM:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "no line of Python"


def start() -> None:
    _native.start_checking(_line_of_the_program)
