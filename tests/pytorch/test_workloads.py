import os
import subprocess
import sys
from pathlib import Path

import pytest

WORKLOADS = Path(__file__).parents[2] / "bench" / "workloads.py"
QUICK = ["mnist_cnn", "elementwise_chain", "matmul_4096_fp16"]
SLOW = ["transformer_lm", "matmul_1000", "resnet18_train"]
SLOW += ["gpt2_train", "gpt2_generate", "bert_infer", "sd_unet"]
THEN_PRINT_MEMORY = """
import atexit, runpy, sys, torch, anygpu
atexit.register(lambda: print(torch.anygpu.stats()["peak_device_bytes"]))
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def check(name, **settings):
    """Return the peak of device memory, and the notices."""
    options = ["--device", "anygpu", "--check", "--size", "small"]
    result = subprocess.run(
        [sys.executable, "-c", THEN_PRINT_MEMORY, WORKLOADS, name, *options],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=False,
    )
    words = result.stdout.split()
    assert words[:2] == [name, "ok"], result.stdout + result.stderr
    return int(words[-1]), result.stderr


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(x, marks=pytest.mark.slow) for x in SLOW)])
def test_agrees_with_the_cpu_with_no_fallback_also_in_half_the_memory(name):
    peak, _ = check(name)
    peak_under_limit, notices = check(name, ANYGPU_MEMORY_LIMIT=str(peak // 2))
    assert peak_under_limit <= peak // 2
    assert "kept in host memory" in notices
