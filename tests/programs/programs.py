"""Where the built programs are, and how the tests run them."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MNIST, GPT2 = ROOT / "build/bin/mnist", ROOT / "build/bin/gpt2"
# The GPU route that every machine has: on Linux, through a software driver if need be.
GPU = "metal" if sys.platform == "darwin" else "vulkan"


def run(command, environment, timeout=300, **options):
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=timeout, **options
    )


def mnist(*arguments, **settings):
    return run([MNIST, *map(str, arguments)], os.environ | {"ANYGPU_DEVICE": "cpu"} | settings)


def assert_one_line_error(result, *causes):
    assert result.returncode == 1, result.stderr  # a crash gives a negative number
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    for cause in causes:
        assert cause in line
