"""The engine alone, for what must work without PyTorch or the shim."""

import ctypes
import importlib.util
import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn


def load() -> ctypes.CDLL:
    # Importing the package, for its paths, would load PyTorch.
    package = importlib.util.find_spec("anygpu")
    folder = Path(package.origin or "").parent if package else Path()
    name = "libanygpu.dylib" if sys.platform == "darwin" else "libanygpu.so"
    try:
        return ctypes.CDLL(str(folder.absolute() / "_engine" / name))
    except OSError as error:
        sys.exit(f"anygpu: cannot load the engine ({error}); install the package again")


def exit_with_its_error(engine: ctypes.CDLL) -> NoReturn:
    engine.ag_error_message.restype = ctypes.c_char_p
    sys.exit(f"anygpu: {engine.ag_error_message().decode(errors='replace')}")


def _open_device() -> None:
    engine = load()
    engine.ag_default_device.restype = engine.ag_device_open.restype = ctypes.c_void_p
    is_named = os.environ.get("ANYGPU_DEVICE") and "CUDA_VISIBLE_DEVICES" not in os.environ
    if not (engine.ag_default_device() if is_named else engine.ag_device_open(b"cpu")):
        exit_with_its_error(engine)


def check_settings() -> None:
    """Stop now, and not at the program's first use of the GPU, which it might catch.

    The trial has a process of its own, so that the program inherits nothing of a driver.
    """
    if not any(map(os.environ.get, ("ANYGPU_DEVICE", "ANYGPU_MEMORY_LIMIT"))):
        return
    untraced = os.environ | {"ANYGPU_TRACE": ""}
    trial = subprocess.run(
        [sys.executable, "-m", __name__], env=untraced, capture_output=True, check=False
    )
    if trial.returncode:
        sys.exit(
            trial.stderr.decode(errors="replace").strip() or "anygpu: the GPU's driver crashed"
        )


if __name__ == "__main__":
    _open_device()
