"""Builds the shim between PyTorch and the engine."""

import logging
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from anygpu._paths import ENGINE

# PyTorch's headers are most of the work and each job reads them again, so more would not help.
MOST_JOBS = 4


def _answers(compiler: list[str]) -> bool:
    """Without Apple's tools, macOS has a `c++` that only offers to install them."""
    if not compiler or not shutil.which(compiler[0]):
        return False
    trial = subprocess.run([*compiler, "--version"], capture_output=True, check=False)
    return trial.returncode == 0


def _compiler() -> list[str]:
    chosen = os.environ.get("CXX")
    for words in map(shlex.split, [chosen] if chosen else ["c++", "g++", "clang++"]):
        if _answers(words):
            return words
    if chosen:
        raise ImportError(f"anygpu needs a C++ compiler on first use, and CXX={chosen} is not one.")
    remedy = "xcode-select --install" if sys.platform == "darwin" else "sudo apt install g++"
    raise ImportError(f"anygpu needs a C++ compiler on first use; install one with `{remedy}`.")


def _torch_folders() -> tuple[list[str], list[str]]:
    """Return where this distribution of PyTorch has put its headers and its libraries."""
    # The import is slow, and warns of a CUDA toolkit that has no card.
    logger = logging.getLogger("torch.utils.cpp_extension")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        from torch.utils import cpp_extension
    finally:
        logger.disabled = was_disabled
    return cpp_extension.include_paths(), cpp_extension.library_paths()


def _run(command: list[str], log: Path, source: str = "") -> None:
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        log.write_text(f"{shlex.join(command)}\n{result.stdout}{result.stderr}")
        raise ImportError(
            f"anygpu could not be built for PyTorch {torch.__version__}, which takes a compiler"
            f" for C++20; the log is in {log}"
        )


def build(shim: Path, log: Path) -> None:
    compiler = _compiler()
    include_folders, library_folders = _torch_folders()
    print(
        f"anygpu: building for PyTorch {torch.__version__}, once; this takes up to a minute",
        file=sys.stderr,
        flush=True,
    )
    started = time.monotonic()
    sources = sorted(path.relative_to(ENGINE) for path in (ENGINE / "pytorch").rglob("*.cpp"))
    jobs = min(os.cpu_count() or 1, MOST_JOBS)
    flags = ["-std=c++20", "-O2", "-fPIC", "-fvisibility=hidden", "-w", "-DNDEBUG"]
    flags += [f"-I{folder}" for folder in (ENGINE / "include", *include_folders)]
    flags += [f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
    flags += [] if torch.distributed.is_available() else ["-DANYGPU_WITHOUT_DISTRIBUTED"]

    with tempfile.TemporaryDirectory(dir=shim.parent) as scratch:

        def compile_share(job: int) -> str:
            unit = "".join(f"#include <{name}>\n" for name in sources[job::jobs])
            output = f"{scratch}/{job}.o"
            _run([*compiler, *flags, f"-I{ENGINE}", "-xc++", "-c", "-", "-o", output], log, unit)
            return output

        with ThreadPoolExecutor(jobs) as pool:
            objects = list(pool.map(compile_share, range(jobs)))
        # The engine's and PyTorch's symbols are found among the libraries that are loaded by then.
        link = ["-shared", *objects, "-o", f"{scratch}/shim"]
        link += [f"-L{folder}" for folder in library_folders]
        link += ["-lc10", "-ltorch_cpu"]
        link += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-s"]
        _run([*compiler, *link], log)
        Path(scratch, "shim").replace(shim)
    print(f"anygpu: built in {time.monotonic() - started:.0f} s", file=sys.stderr, flush=True)
