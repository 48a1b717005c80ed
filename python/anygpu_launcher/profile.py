"""`anygpu run --profile`: the kernels that took the most time, read from the engine's trace."""

import atexit
import json
import os
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

ROWS = 25
NAME_WIDTH = 44


@dataclass
class _Total:
    calls: int = 0
    microseconds: float = 0
    bytes: int = 0
    flops: int = 0


def begin() -> Path:
    """Ask for a trace, unless the user has. Call it before the device opens."""
    if not os.environ.get("ANYGPU_TRACE"):
        folder = tempfile.TemporaryDirectory(prefix="anygpu-")
        owner = os.getpid()
        atexit.register(lambda: folder.cleanup() if os.getpid() == owner else None)
        os.environ["ANYGPU_TRACE"] = str(Path(folder.name, "trace.json"))
    return Path(os.environ["ANYGPU_TRACE"]).absolute()


def _totals(trace: Path) -> dict[tuple[str, str], _Total]:
    totals: dict[tuple[str, str], _Total] = defaultdict(_Total)
    # A process that finds the file in use, as a rank does, adds its number to the name.
    own = trace.with_name(f"{trace.name}.{os.getpid()}")
    with (own if own.exists() else trace).open(encoding="utf-8") as lines:
        for line in lines:  # one event to a line, so a long trace need not fit in memory
            if '"bytes":' not in line:
                continue
            event = json.loads(line.rstrip(",\n"))
            if event["name"] == "self-test":
                continue
            facts = event["args"]
            sizes = (facts[axis] for axis in ("batches", "rows", "columns", "depth"))
            shape = " x ".join(str(size) for size in sizes if size > 1) or "1"
            kind = "" if event["cat"] == "kernel" else f"({event['cat']}) "
            total = totals[kind + event["name"], shape]
            total.calls += 1
            total.microseconds += event["dur"]
            total.bytes += facts["bytes"]
            total.flops += facts["flops"]
    return totals


def _row(name: str, shape: str, total: _Total, whole: float) -> str:
    time = max(total.microseconds, 1e-3)
    name = name if len(name) <= NAME_WIDTH else name[: NAME_WIDTH - 3] + "..."
    rate = f"{total.flops / time / 1e3:,.0f}" if total.flops else "-"
    return (
        f"{time / whole:6.1%} {time / 1e3:9.2f} {total.calls:6} {time / total.calls:9.1f}"
        f" {total.bytes / time / 1e3:6,.0f} {rate:>8}  {name:{NAME_WIDTH}} {shape}"
    )


def table(trace: Path) -> str:
    """Return the report. The device has been waited for."""
    totals = _totals(trace)
    whole = max(sum(total.microseconds for total in totals.values()), 1e-3)
    slowest = sorted(totals, key=lambda key: -totals[key].microseconds)[:ROWS]
    return "\n".join(
        [
            f"anygpu: {whole / 1e3:,.2f} ms on the device, with each kernel timed alone",
            f"{'share':>6} {'ms':>9} {'calls':>6} {'us each':>9} {'GB/s':>6} {'GFLOP/s':>8}"
            f"  {'operators':{NAME_WIDTH}} size",
            *(_row(*key, totals[key], whole) for key in slowest),
        ]
    )
