"""Chart our times on each GPU route, as shares of eager PyTorch's on CUDA: first of the models in
which the GPU is the limit, and then of the workloads in which the host mostly is."""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from anygpu_bench.bars import draw
from running import HERE, pytorch_has_cuda

ROUTES = ("cuda", "vulkan")  # those that reach the card that PyTorch is on


def charts(folder: Path) -> list[str]:
    models: dict[str, dict[str, float | str]] = defaultdict(dict)
    workloads: dict[str, dict[str, float | str]] = defaultdict(dict)
    if (path := folder / "models.json").exists():
        for name, sides in json.loads(path.read_text())["cases"].items():
            for side, report in list(sides.items())[1:]:
                why_not = report.get("failure", "PyTorch failed")
                models[name][side.split(":")[1]] = report.get("ratio", why_not)
    for route in ROUTES:
        if (path := folder / f"{route}.json").exists():
            for name, report in json.loads(path.read_text())["workloads"].items():
                workloads[name][route] = report.get("time_ratio") or report["summary"]
    titled = {"The GPU is the limit": models, "The host is the limit, mostly": workloads}
    return [draw(title, "CUDA eager", rows) for title, rows in titled.items() if rows]


def report_to(report: Path, script: str, *arguments: str | Path, **settings: str) -> None:
    report.unlink(missing_ok=True)
    command = [sys.executable, HERE / script, *arguments, "--json", report]
    subprocess.run(command, env=os.environ | settings, check=False)  # the report shows what failed


def measure(doctor: Path, folder: Path) -> None:
    findings = json.loads(
        subprocess.run([doctor, "doctor", "--json"], stdout=subprocess.PIPE, check=False).stdout
    )["routes"]
    devices: dict[str, str] = {}
    for found in findings:
        if found["route"] in ROUTES and found["ok"] and "NVIDIA" in found["description"]:
            devices.setdefault(found["route"], found["device"])
    folder.mkdir(parents=True, exist_ok=True)
    sides = ["--sides", "cuda", *(f"anygpu:{device}" for device in devices.values())]
    for cases in ("layers", "models"):
        report_to(folder / f"{cases}.json", "side_by_side.py", HERE / f"{cases}.py", *sides)
    for route, device in devices.items():
        options = ["--import", "anygpu", "--device", "anygpu", "--against", "cuda"]
        settings = {"ANYGPU_DEVICE": device, "ANYGPU_FALLBACK": "error"}
        report_to(folder / f"{route}.json", "workloads.py", *options, **settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the reports are kept")
    parser.add_argument("--measure", type=Path, metavar="DOCTOR",
                        help="time the routes that this anygpu program finds")  # fmt: skip
    arguments = parser.parse_args()
    if arguments.measure and not pytorch_has_cuda():
        print(f"The chart of models needs PyTorch with a CUDA device, for {sys.executable}.")
        return
    if arguments.measure:
        measure(arguments.measure, arguments.folder)
    if not (drawn := charts(arguments.folder)):
        sys.exit(f"chart.py: there is no report in '{arguments.folder}'")
    print(*drawn, sep="\n\n")


if __name__ == "__main__":
    main()
