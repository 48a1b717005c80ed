"""ANYGPU_CHECK and `anygpu run --check`."""

import re
import struct
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOUBLE = ROOT / "build/metal_double"

EXPONENTIATES = """import torch
x = torch.linspace(1, 2, 6).view(2, 3).to("mps")
print(x.exp().shape)
"""

COUNTS = """
import torch
torch.manual_seed(0)
x = torch.rand(4, device="cuda")
torch.nn.functional.dropout(x.exp().sum(), 0.5)
print(torch.rand(1).item())
"""

STARTS_A_WORKER = """
import multiprocessing, torch

def work():
    torch.ones(2, device="cuda").exp()
    print(torch.anygpu.check_stats()["agreed"]["aten::exp"])

if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=work)
    worker.start()
    worker.join()
"""


@pytest.mark.skipif(not DOUBLE.exists(), reason="the double is for x86-64 Linux")
def test_a_miscompiled_kernel_is_caught_at_the_users_line(launch, tmp_path):
    (tmp_path / "a.py").write_text(EXPONENTIATES)
    kernels = tmp_path / "kernels"
    mac = {"ANYGPU_DEVICE": "metal", "LD_LIBRARY_PATH": DOUBLE, "METAL_DOUBLE_CACHE": kernels}
    sound = launch("--check", "a.py", **mac)
    assert sound.returncode == 0, sound.stderr

    # The driver's compiled code gets LN_2_HIGH of math.h wrong, and still passes the self-test.
    right, wrong = struct.pack("f", -0.693359375), struct.pack("f", -0.6933)
    for kernel in kernels.iterdir():
        kernel.write_bytes(kernel.read_bytes().replace(right, wrong))
    result = launch("--check", "a.py", **mac)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.search(
        rf"""RuntimeError: anygpu: aten::exp disagrees with PyTorch's CPU
  at {re.escape(str(tmp_path))}/a.py:3
  given self=float32\[2, 3\]
  the result, float32\[2, 3\], differs in 6 of 6 elements; the worst is at \[1, 2\]: """
        r"""7\.3903\d+ here, 7\.38905\d+ on the CPU
  on .*Apple M1.* by the metal route
""",
        result.stderr,
    ), result.stderr
    assert result.stderr.endswith("; 1 disagreed (aten::exp 1)\n")


@pytest.mark.slow
def test_the_last_line_counts_and_the_programs_random_numbers_are_unchanged(launch, tmp_path):
    (tmp_path / "a.py").write_text(COUNTS)
    checked, plain = launch("--check", "a.py"), launch("a.py")
    assert checked.stderr.splitlines()[-1] == (
        "anygpu: 2 operators agreed with PyTorch's CPU; 2 drew random numbers and agreed in shape"
        " and dtype (aten::native_dropout 1, aten::uniform_ 1)"
    )
    assert "agreed" not in plain.stderr
    assert checked.stdout == plain.stdout != ""


@pytest.mark.slow
def test_workers_are_checked(launch, tmp_path):
    (tmp_path / "a.py").write_text(STARTS_A_WORKER)
    result = launch("--check", "a.py")
    assert result.stdout == "1\n", result.stderr


def test_a_bad_setting_gets_one_line(launch, tmp_path):
    (tmp_path / "a.py").write_text("print('ran')")
    result = launch("a.py", ANYGPU_CHECK="yes")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "anygpu: ANYGPU_CHECK must be 0 or 1, not 'yes'\n"


@pytest.mark.parametrize(
    "name",
    [
        "mnist_cnn",
        pytest.param("transformer_lm", marks=pytest.mark.slow),
        pytest.param("matmul_4096_fp16", marks=pytest.mark.slow),
        pytest.param("resnet18_train", marks=pytest.mark.slow),
        pytest.param("gpt2_train", marks=pytest.mark.slow),
        pytest.param("sd_unet", marks=pytest.mark.slow),
    ],
)
def test_workloads_raise_no_alarm(launch, name):
    options = ["--device", "anygpu", "--check", "--size", "small"]
    result = launch("--check", ROOT / "bench/workloads.py", name, *options)
    assert result.stdout.split()[:2] == [name, "ok"], result.stdout + result.stderr
    assert re.search(r"^anygpu: [1-9][\d,]* operators agreed", result.stderr, re.MULTILINE)
    assert "could not be compared" not in result.stderr
