"""The Markdown report of `anygpu bench`."""

import json
import platform
import re
from pathlib import Path
from typing import Any

import torch

from anygpu_bench.sides import Report, has_failed

Row = tuple[str, str, Report, Report]  # the model, its size, the rival's report and ours


def verdict(ours: Report) -> float | str:
    """Return our share of the rival's time, or the reason that there is none."""
    if "failure" in ours:
        return "failed"
    if has_failed(ours):
        return f"WRONG: it differs from PyTorch by {ours['error']:.0%}"
    return float(ours["ratio"]) if "ratio" in ours else "PyTorch failed"


def _verbatim(text: str) -> str:
    """Drivers' words stay text, in a fence that they cannot close. The user's name is left out."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text.replace(f'{Path.home()}/', '~/')}\n{fence}"


def _table(rows: list[Row], rival: str) -> str:
    lines = [f"| Model | Size | {rival}, ms | anygpu, ms | Ratio |", "|---|---|--:|--:|--:|"]
    for name, size, *reports in rows:
        times = [f"{side['step_ms']:.2f}" if "step_ms" in side else "failed" for side in reports]
        result = verdict(reports[1])
        cells = [name, size, *times, result if isinstance(result, str) else f"{result:.2f}"]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def remarks(rows: list[Row], rival: str) -> list[str]:
    lines = ["PyTorch ran every model in float32, as suits a CPU."] if rival == "cpu" else []
    for name, _, theirs, ours in rows:
        for side, report in ((rival, theirs), ("anygpu", ours)):
            if "failure" in report:
                lines.append(f"{name} failed on {side}: {report['failure']}")
        if ours.get("fallbacks"):
            lines.append(f"{name} ran these on the CPU: {', '.join(ours['fallbacks'])}")
    return lines


def markdown(rows: list[Row], rival: str, chart: str, doctor: dict[str, Any], gpu: str) -> str:
    software = f"anygpu {doctor['version']}, PyTorch {torch.__version__}"
    system = f"Python {platform.python_version()}, {platform.platform()}"
    sections = [
        "## anygpu bench",
        _verbatim(f"{gpu}\n{software}, {system}"),
        _table(rows, rival),
        _verbatim("\n".join([chart, *remarks(rows, rival)])),
        "<details><summary>anygpu doctor</summary>",
        _verbatim(json.dumps(doctor, indent=1)),
        "</details>",
    ]
    return "\n\n".join(sections) + "\n"
