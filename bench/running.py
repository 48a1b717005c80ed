"""Running timed programs, ours and PyTorch's."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent

Command = list[str | Path]
Figures = dict[str, Any]


def run(command: Command, **settings: str) -> tuple[str, float]:
    """Return the command's output and its peak resident megabytes, or exit if it fails."""
    print("running", *command, file=sys.stderr, flush=True)
    environment = os.environ | settings
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{output}That command failed.")
    return output, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def run_for_json(command: Command, **settings: str) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        _, megabytes = run([*command, "--json", report], **settings)
        return {**json.loads(report.read_text()), "peak_megabytes": megabytes}


def has_modules(title: str, *names: str) -> bool:
    found = all(map(importlib.util.find_spec, names))
    if not found:
        print(f"{title} is not installed for {sys.executable}, so anygpu's figures stand alone.")
    return found


def pytorch_has_cuda() -> bool:
    probe = [sys.executable, "-c", "import torch; assert torch.cuda.is_available()"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


def thread_limits(threads: str) -> dict[str, str]:
    # Unless told not to, MKL lowers the count to that of the physical cores.
    return {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "MKL_DYNAMIC": "FALSE"}


def pytorch_step_ms(name: str, device: str, mode: str = "eager", **settings: str) -> float:
    workload: Command = [sys.executable, HERE / "workloads.py", name]
    report = run_for_json([*workload, "--device", device, "--mode", mode], **settings)
    return float(report["workloads"][name]["timings"][0]["step_ms"])
