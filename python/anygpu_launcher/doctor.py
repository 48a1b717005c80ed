"""`anygpu doctor`, which needs only the engine: it must work where PyTorch or the shim does not."""

import ctypes
import sys

from anygpu_launcher.engine import exit_with_its_error, load


def run(as_json: bool) -> int:
    """Print the report, and return the exit status."""
    engine = load()
    reports: list[bytes] = []
    receive = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(reports.append)
    status = engine.ag_doctor(ctypes.c_bool(as_json), receive)
    if not reports:
        exit_with_its_error(engine)
    sys.stdout.buffer.write(reports[0])
    return 0 if status == 0 else 1
