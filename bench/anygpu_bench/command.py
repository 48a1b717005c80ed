"""Times the models on anygpu's default device, beside the one that PyTorch has without it."""

import functools
import importlib
import sys
from pathlib import Path
from typing import Any

import torch

from anygpu_bench import bars, report
from anygpu_bench.models import MODELS
from anygpu_bench.sides import Remote, has_failed, measure

RIVALS = ("mps", "cuda", "xpu", "cpu")  # the first that is available is the default


def _choose_rival(wanted: str | None) -> str:
    for device in [wanted] if wanted else RIVALS:
        if getattr(torch, device).is_available():
            return device
    sys.exit(f"anygpu: this PyTorch has no {wanted} device")


def run(doctor: dict[str, Any], starts: list[str], wanted_rival: str | None, path: Path) -> int:
    """Time the models whose names have one of the `starts`, and return the exit status."""
    for start in starts:
        if not any(name.startswith(start) for name in MODELS):
            sys.exit(f"anygpu: there is no model {start!r}; there are {', '.join(MODELS)}")
    rival = _choose_rival(wanted_rival)
    path.open("a").close()  # an unwritable path fails now, and not after the measuring
    importlib.import_module("anygpu")  # which builds the shim, or says why it cannot
    device = doctor["default_device"]
    (found,) = (entry for entry in doctor["routes"] if entry["device"] == device)
    remotes = [Remote(rival), Remote(f"anygpu:{device}")]

    rows: list[report.Row] = []
    for name, model in MODELS.items():
        if name.startswith(tuple(starts or [""])):
            size = model.size_for(found["matmul_flops"] or 0, found["memory_bytes"])
            print(f"Timing {name}, with {model.unit}: {size}", file=sys.stderr, flush=True)
            theirs, ours = measure(functools.partial(model.set_up, size), remotes).values()
            rows.append((name, f"{model.unit}: {size}", theirs, ours))

    verdicts = {name: {found["route"]: report.verdict(ours)} for name, _, _, ours in rows}
    chart = bars.draw("Time for a step", f"PyTorch's {rival}", verdicts)
    gpu = f"{found['description']} through {device}{', tuned' if found['tuned'] else ''}"
    path.write_text(report.markdown(rows, rival, chart, doctor, gpu), encoding="utf-8")
    print(gpu, chart, *report.remarks(rows, rival), f"The report is in {path}", sep="\n")
    return int(any(has_failed(ours) for *_, ours in rows))
