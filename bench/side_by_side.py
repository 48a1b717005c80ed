"""Time the cases of a file on several devices at once, and compare their first results.

    python bench/side_by_side.py bench/layers.py --sides cuda anygpu:cuda anygpu:vulkan [NAME...]
    python bench/side_by_side.py bench/models.py --sides mps anygpu:metal --json FILE

A case is a function of a device that sets its work up and returns a step: a function without
arguments that returns a tensor. A side is a device, such as `cuda`, `mps` or `cpu`, or
`anygpu:ROUTE`. After it, `+compile` passes each step through torch.compile, and then `@FOLDER` puts
that folder first on Python's path, to compare builds.

Ratios and errors are against the first side; anygpu_bench/sides.py has the method. The exit status
is 1 if a case fails, or its error passes the limit.
"""

import argparse
import functools
import inspect
import json
import math
import runpy
import statistics
import sys
from pathlib import Path

import torch
from anygpu_bench.sides import Case, Remote, Report, Step, has_failed, measure


@functools.cache
def load_cases(path: Path) -> dict[str, Case]:
    sys.path.insert(0, str(path.parent))
    return {
        name: value
        for name, value in runpy.run_path(str(path), run_name="cases").items()
        if inspect.isfunction(value)
        and value.__module__ == "cases"
        and list(inspect.signature(value).parameters) == ["device"]
    }


def set_up(path: Path, name: str, device: str) -> Step:
    return load_cases(path)[name](device)


def cell(report: Report) -> str:
    if "failure" in report:
        return "failed".ljust(24)
    mark = "WRONG" if has_failed(report) else "cpu" if report["fallbacks"] else ""
    return f"{report['step_ms']:9.3f} {report.get('ratio', math.nan):6.2f} {mark}".ljust(24)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="cases, or the starts of names")
    parser.add_argument("--sides", nargs="+", required=True)
    parser.add_argument("--json", type=Path, metavar="FILE")
    arguments = parser.parse_intermixed_args()
    starts = tuple(arguments.names or [""])
    names = [name for name in load_cases(arguments.cases) if name.startswith(starts)]
    if not names:
        parser.error("no case has such a name")

    remotes = [Remote(side) for side in arguments.sides]
    print("ms a step, ratio".ljust(28), *(side[:23].ljust(24) for side in arguments.sides))
    results: dict[str, dict[str, Report]] = {}
    for name in names:
        reports = results[name] = measure(functools.partial(set_up, arguments.cases, name), remotes)
        print(name.ljust(28), *map(cell, reports.values()), flush=True)
        for side, report in reports.items():
            if "failure" in report:
                print(f"    {side}: {report['failure']}", flush=True)
        if arguments.json:
            document = {"torch": torch.__version__, "cases": results}
            arguments.json.write_text(json.dumps(document, indent=1) + "\n")

    means = []
    for side in arguments.sides:
        ratios = [case[side]["ratio"] for case in results.values() if "ratio" in case[side]]
        means.append(f"{statistics.geometric_mean(ratios or [math.nan]):16.2f}".ljust(24))
    print("geometric mean".ljust(28), *means)
    return int(any(has_failed(report) for case in results.values() for report in case.values()))


if __name__ == "__main__":
    sys.exit(main())
