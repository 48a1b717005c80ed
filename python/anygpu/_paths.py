"""Where the package keeps the engine, and where compiled things go."""

import os
import sys
from pathlib import Path

VERSION = "0.1.0"

ENGINE = Path(__file__).parent / "_engine"
LIBRARY = ENGINE / ("libanygpu.dylib" if sys.platform == "darwin" else "libanygpu.so")


def cache_folder() -> Path:
    """Return the folder that the engine also keeps its kernels in."""
    if chosen := os.environ.get("ANYGPU_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "anygpu"
