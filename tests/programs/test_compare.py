"""bench/compare.py's table, from fake programs with known figures."""

import json
import re
import shutil
import sys

import pytest
from programs import ROOT, assert_one_line_error

FAKE_MNIST = """
case ${ANYGPU_DEVICE:-$BEST} in
cpu) route=cpu step=2; echo "Training on cpu (3 threads, AVX2), with 8 images" ;;
*) route=vulkan step=0.2; echo "Training on vulkan:0 ($CARD), with 8 images" ;;
esac
[ "$5" = --json ] || exit 0
cat >"$6" <<END
{"route": "$route", "accuracy": 98.3, "step_ms": $step, "kernels_per_step": 25,
 "compiles_after_first_epoch": 0, "driver_allocations_after_first_epoch": 1}
END
"""
FAKE_SPEED = """cat <<END
{"route": "${ANYGPU_DEVICE%:*}", "matmul_teraflops": 30, "copy_gigabytes_per_second": 2000,
 "chain_gigabytes_per_second": 1800, "chain_kernels": 2, "operator_microseconds": 0.25,
 "unplanned_operator_microseconds": 1.5}
END
"""
FAKE_WORKLOADS = """
import json, os, sys
_, name, _, device, _, mode, _, path = sys.argv
step = int(os.environ["OMP_NUM_THREADS"]) if device == "cpu" else {"graph": 0.4, "eager": 4}[mode]
with open(path, "w") as file:
    json.dump({"workloads": {name: {"timings": [{"step_ms": step}]}}}, file)
"""


@pytest.fixture
def compare(machine):
    machine.fake("mnist", FAKE_MNIST)
    machine.fake("speed", FAKE_SPEED)
    for module in ("running.py", "table.py"):
        shutil.copy(ROOT / "bench" / module, machine.project)
    script = shutil.copy(ROOT / "bench/compare.py", machine.project)

    def run(*flags, rates=None, **settings):
        if rates is not None:
            (machine.project / "torch.py").touch()
            (machine.project / "workloads.py").write_text(FAKE_WORKLOADS)
            (machine.project / "pytorch_rates.py").write_text(f"print({json.dumps(rates)!r})")
        # -S hides any real PyTorch.
        command = [sys.executable, "-S", script, "--bin", machine.tools, "--data", "x", *flags]
        return machine.run(*command, **{"BEST": "vulkan", "CARD": "Radeon (RADV)"} | settings)

    return run


def table(result):
    assert result.returncode == 0, result.stderr
    rows = [re.split(r"  +", line) for line in result.stdout.splitlines()]
    return {name: cells for name, *cells in rows if name and cells}


@pytest.mark.parametrize(
    ("their_copy", "chain"),
    [
        (3000, ["1800", "3000", "0.6", "ratio >= 0.8", "MISSED"]),
        (1000, ["1800", "2000", "0.9", "ratio >= 0.8", "met"]),
    ],
)
def test_ratios_and_verdicts(compare, their_copy, chain):
    rows = table(compare(rates={"matmul_teraflops": 50, "copy_gigabytes_per_second": their_copy}))
    assert rows["vulkan chain against the faster copy, GB/s"] == chain
    assert rows["vulkan step against a CUDA graph, ms"][2:] == ["0.5", "ratio <= 0.75", "met"]
    assert rows["vulkan step against eager CUDA, ms"] == ["0.2", "4", "0.05"]
    assert rows["vulkan float32 matmul 4096, TFLOP/s"][2:] == ["0.6", "ratio >= 0.75", "MISSED"]
    assert rows["vulkan compiles after first epoch"] == ["0", "<= 0", "met"]
    assert rows["vulkan driver allocations after first epoch"] == ["1", "<= 0", "MISSED"]
    # The fake PyTorch takes a millisecond for each thread that it is given.
    assert rows["cpu step, ms"] == ["2", "3", "0.6667", "ratio <= 0.5", "MISSED"]
    assert 1 < float(rows["cpu peak resident memory, MB"][0]) < 300


@pytest.mark.parametrize("settings", [{"BEST": "cpu"}, {"CARD": "llvmpipe (LLVM 15)"}])
def test_without_a_gpu_there_are_only_cpu_rows(compare, settings):
    rows = table(compare(rates={}, **settings))
    assert {name.split()[0] for name in rows} == {"cpu"}
    assert rows["cpu host cost an operator, new plan, us"] == ["1.5"]


def test_a_pytorch_without_cuda_is_compared_on_cpu_only(compare):
    rows = table(compare(rates={}))
    assert rows["cpu step, ms"][:2] == ["2", "3"]
    assert rows["vulkan step against a CUDA graph, ms"] == ["0.2"]


def test_without_pytorch_our_figures_stand_alone(compare):
    result = compare()
    assert "PyTorch is not installed" in result.stdout
    assert table(result)["cpu step, ms"] == ["2"]


def test_bad_flags(compare, tmp_path):
    assert_one_line_error(compare("--epochs", "1"), "at least 2")
    assert_one_line_error(compare("--bin", tmp_path), "run make")
    real_programs = compare("--bin", ROOT / "build/bin", "--data", tmp_path / "absent")
    assert_one_line_error(real_programs, "absent", "No such file")
