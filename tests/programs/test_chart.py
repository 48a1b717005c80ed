"""bench/chart.py's bars, from fake programs with known figures."""

import json
import shutil
import sys

import pytest
from programs import ROOT, assert_one_line_error

FINDINGS = [
    {"route": "cuda", "ok": True, "device": "cuda:0", "description": "NVIDIA T4"},
    {"route": "vulkan", "ok": True, "device": "vulkan:0", "description": "Intel UHD"},
    {"route": "vulkan", "ok": True, "device": "vulkan:1", "description": "NVIDIA T4"},
    {"route": "metal", "ok": False, "device": None, "description": None},
]
FAKE_WORKLOADS = """
import json, os, sys
ratios = {"cuda:0": (0.5, 0.25), "vulkan:1": (1.1, 3)}[os.environ["ANYGPU_DEVICE"]]
workloads = {"small": {"time_ratio": ratios[0]}, "large": {"time_ratio": ratios[1]},
             "other": {"summary": "diffusers is not installed"}}
with open(sys.argv[-1], "w") as file:
    json.dump({"workloads": workloads}, file)
"""
FAKE_SIDE_BY_SIDE = """
import json, pathlib, sys
assert sys.argv[2:-2] == ["--sides", "cuda", "anygpu:cuda:0", "anygpu:vulkan:1"]
reports = [{"ratio": 1}, {"ratio": 0.9}, {"failure": "the process crashed"}]
cases = {pathlib.Path(sys.argv[1]).stem: dict(zip(sys.argv[3:-2], reports))}
pathlib.Path(sys.argv[-1]).write_text(json.dumps({"cases": cases}))
"""
CHART = """\
The GPU is the limit                     faster than CUDA eager │ slower
models               cuda    0.90 ███████████████████████████   │
                     vulkan the process crashed

The host is the limit, mostly            faster than CUDA eager │ slower
small                cuda    0.50 ███████████████               │
                     vulkan  1.10 ██████████████████████████████│███
large                cuda    0.25 ███████▌                      │
                     vulkan  3.00 ██████████████████████████████│█████████▶
other                cuda   diffusers is not installed
                     vulkan diffusers is not installed
"""


@pytest.fixture
def chart(machine):
    machine.fake("anygpu", f"echo '{json.dumps({'routes': FINDINGS})}'")
    (machine.project / "workloads.py").write_text(FAKE_WORKLOADS)
    (machine.project / "side_by_side.py").write_text(FAKE_SIDE_BY_SIDE)
    shutil.copy(ROOT / "bench/running.py", machine.project)
    shutil.copytree(ROOT / "bench/anygpu_bench", machine.project / "anygpu_bench")
    script = shutil.copy(ROOT / "bench/chart.py", machine.project)
    # An empty torch.py hides any real one.
    (machine.project / "torch.py").touch()

    def run(*flags):
        command = [sys.executable, script, machine.project / "reports", *flags]
        return machine.run(*command, PYTHONPATH=str(machine.project))

    return run


def test_it_times_each_route_to_the_card_and_draws_the_same_from_the_reports(chart, machine):
    (machine.project / "torch.py").write_text("class cuda:\n    is_available = lambda: True")
    assert chart("--measure", machine.tools / "anygpu").stdout == CHART
    assert chart().stdout == CHART
    assert (machine.project / "reports/layers.json").exists()


def test_without_cuda_it_says_so(chart, machine):
    result = chart("--measure", machine.tools / "anygpu")
    assert result.returncode == 0
    assert "needs PyTorch with a CUDA device" in result.stdout


def test_an_empty_folder_is_an_error(chart):
    assert_one_line_error(chart(), "no report")
