import subprocess
import sys
from pathlib import Path

import pytest

WORKLOADS = Path(__file__).parents[2] / "bench" / "workloads.py"


@pytest.mark.parametrize(
    "name",
    [
        "mnist_cnn",
        pytest.param("transformer_lm", marks=pytest.mark.slow),
        pytest.param("matmul_1000", marks=pytest.mark.slow),
        "elementwise_chain",
        pytest.param("matmul_4096_fp16", marks=pytest.mark.slow),
        pytest.param("resnet18_train", marks=pytest.mark.slow),
        pytest.param("gpt2_train", marks=pytest.mark.slow),
        pytest.param("gpt2_generate", marks=pytest.mark.slow),
        pytest.param("bert_infer", marks=pytest.mark.slow),
        pytest.param("sd_unet", marks=pytest.mark.slow),
    ],
)
def test_agrees_with_the_cpu_with_no_fallback(name):
    options = ["--import", "anygpu", "--device", "anygpu", "--check", "--size", "small"]
    result = subprocess.run(
        [sys.executable, WORKLOADS, name, *options], capture_output=True, text=True, check=False
    )
    assert result.stdout.split()[:2] == [name, "ok"], result.stdout + result.stderr
