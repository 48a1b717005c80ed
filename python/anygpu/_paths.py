"""Where the package keeps the engine, and where compiled things go."""

import os
import sys
from pathlib import Path

ENGINE = Path(__file__).parent / "_engine"
PREBUILT = Path(__file__).parent / "_shims"
LIBRARY = ENGINE / ("libanygpu.dylib" if sys.platform == "darwin" else "libanygpu.so")
VERSION = (ENGINE / "version.txt").read_text().strip()


def cache_folder() -> Path:
    """Return the folder that the engine also keeps its kernels in."""
    if chosen := os.environ.get("ANYGPU_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "anygpu"
