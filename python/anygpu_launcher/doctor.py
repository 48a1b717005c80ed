"""`anygpu doctor`, which needs only the engine: it must work where PyTorch or the shim does not."""

import ctypes
import importlib.util
import sys
from pathlib import Path


def _load_engine() -> ctypes.CDLL:
    # Importing the package, for its paths, would load PyTorch.
    package = importlib.util.find_spec("anygpu")
    folder = Path(package.origin or "").parent if package else Path()
    name = "libanygpu.dylib" if sys.platform == "darwin" else "libanygpu.so"
    try:
        return ctypes.CDLL(str(folder.absolute() / "_engine" / name))
    except OSError as error:
        sys.exit(f"anygpu: cannot load the engine ({error}); install the package again")


def run(as_json: bool) -> int:
    """Print the report, and return the exit status."""
    engine = _load_engine()
    reports: list[bytes] = []
    receive = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(reports.append)
    status = engine.ag_doctor(ctypes.c_bool(as_json), receive)
    if not reports:
        engine.ag_error_message.restype = ctypes.c_char_p
        sys.exit(f"anygpu: {engine.ag_error_message().decode(errors='replace')}")
    sys.stdout.buffer.write(reports[0])
    return 0 if status == 0 else 1
