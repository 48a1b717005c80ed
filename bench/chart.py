"""Chart the ten workloads' times on each GPU route, as shares of eager PyTorch's on CUDA."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from running import HERE, pytorch_has_cuda

ROUTES = ("cuda", "vulkan")  # those that reach the card that PyTorch is on
CELLS_TO_PARITY, MOST_CELLS = 30, 40
EIGHTHS = " ▏▎▍▌▋▊▉"


def bar(ratio: float) -> str:
    """Draw to an eighth of a cell, with a mark at parity. One that is too long ends in an arrow."""
    cells, eighths = divmod(round(8 * CELLS_TO_PARITY * ratio), 8)
    drawn = "█" * cells + EIGHTHS[eighths]
    if cells >= MOST_CELLS:
        drawn = drawn[: MOST_CELLS - 1] + "▶"
    drawn = drawn.ljust(MOST_CELLS)
    return f"{drawn[:CELLS_TO_PARITY]}│{drawn[CELLS_TO_PARITY:]}".rstrip()


def draw(reports: list[Path]) -> str:
    """Each report is the JSON of `workloads.py --against cuda`, and is named after its route."""
    routes = {path.stem: json.loads(path.read_text())["workloads"] for path in reports}
    lines = [f"{'':31}{'faster than CUDA eager':>{CELLS_TO_PARITY - 1}} │ slower"]
    for name in dict.fromkeys(name for workloads in routes.values() for name in workloads):
        for place, (route, workloads) in enumerate(routes.items()):
            report = workloads.get(name, {"summary": "not run"})
            ratio = report.get("time_ratio")
            result = f"{ratio:5.2f} {bar(ratio)}" if ratio else report["summary"]
            lines.append(f"{'' if place else name:18}{route:7}{result}")
    return "\n".join(lines)


def measure(doctor: Path, folder: Path) -> list[Path]:
    findings = json.loads(
        subprocess.run([doctor, "doctor", "--json"], stdout=subprocess.PIPE, check=False).stdout
    )["routes"]
    folder.mkdir(parents=True, exist_ok=True)
    reports = []
    for route in ROUTES:
        devices = [
            found["device"]
            for found in findings
            if found["route"] == route and found["ok"] and "NVIDIA" in found["description"]
        ]
        if not devices:
            continue
        report = folder / f"{route}.json"
        report.unlink(missing_ok=True)
        options = ["--import", "anygpu", "--device", "anygpu", "--against", "cuda"]
        subprocess.run(
            [sys.executable, HERE / "workloads.py", *options, "--json", report],
            env=os.environ | {"ANYGPU_DEVICE": devices[0], "ANYGPU_FALLBACK": "error"},
            check=False,  # the chart shows what failed
        )
        reports += [report] if report.exists() else []
    return reports


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where each route's report is kept")
    parser.add_argument("--measure", type=Path, metavar="DOCTOR",
                        help="time the routes that this anygpu program finds")  # fmt: skip
    arguments = parser.parse_args()
    if not arguments.measure:
        reports = sorted(arguments.folder.glob("*.json"))
    elif pytorch_has_cuda():
        reports = measure(arguments.measure, arguments.folder)
    else:
        print(f"The chart of models needs PyTorch with a CUDA device, for {sys.executable}.")
        return
    if not reports:
        sys.exit(f"chart.py: there is no report in '{arguments.folder}'")
    print(draw(reports))


if __name__ == "__main__":
    main()
