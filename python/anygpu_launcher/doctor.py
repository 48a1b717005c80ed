"""`anygpu doctor` and `anygpu tune`. They need only the engine, and so work where PyTorch or the
shim does not."""

import ctypes
import signal
import sys
from collections.abc import Callable

from anygpu_launcher.engine import exit_with_its_error, load

BAR_WIDTH = 40


def _draw_bar(done: float) -> None:
    if sys.stderr.isatty():
        bar = "#" * int(done * BAR_WIDTH)
        print(f"\r[{bar:{BAR_WIDTH}}] {done:4.0%}", end="", file=sys.stderr, flush=True)


_progress = ctypes.CFUNCTYPE(None, ctypes.c_double)(_draw_bar)


def _ask(call: Callable[[ctypes.CDLL, object], int]) -> tuple[bytes, bool]:
    """Return the engine's report, and whether all was well."""
    engine = load()
    reports: list[bytes] = []
    # Python would hold Ctrl-C back until the engine returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    status = call(engine, ctypes.CFUNCTYPE(None, ctypes.c_char_p)(reports.append))
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr, flush=True)
    if not reports:
        exit_with_its_error(engine)
    return reports[0], status == 0


def examine(as_json: bool, is_thorough: bool = False) -> tuple[bytes, bool]:
    flag = ctypes.c_bool(as_json)
    if is_thorough:
        return _ask(lambda engine, receive: engine.ag_doctor_thorough(flag, receive, _progress))
    return _ask(lambda engine, receive: engine.ag_doctor(flag, receive))


def tune() -> tuple[bytes, bool]:
    return _ask(lambda engine, receive: engine.ag_tune(receive, _progress))
