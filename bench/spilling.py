"""Runs a workload with and without a memory limit, and compares its results and its speed.

    python bench/spilling.py sd_unet 1536M

Each side has a process of its own, and their timed blocks alternate.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import os
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor

import torch
from workloads import CHECK_STEPS, TIMED_BLOCKS, WORKLOADS, Runner, Setup

MEBIBYTE = 2**20
runner: Runner  # a child process's


def start(name: str, full_size: bool, limit: str) -> list[bytes]:
    """Return the first results."""
    global runner
    os.environ["ANYGPU_MEMORY_LIMIT"] = limit
    importlib.import_module("anygpu")
    runner = Runner(WORKLOADS[name], Setup(torch.device("anygpu"), full_size=full_size))
    return [runner.step().cpu().double().numpy().tobytes() for _ in range(CHECK_STEPS)]


def warm_up() -> int:
    return int(runner.warm_up())


def time_block(steps: int) -> tuple[float, float]:
    """Return the seconds and the bytes moved, for each step."""
    device = torch.get_device_module("anygpu")
    before = device.memory_stats()["moved_bytes"]
    seconds = runner.time_block(steps)
    moved = device.memory_stats()["moved_bytes"] - before
    return seconds, moved / steps


def memory() -> str:
    device = torch.get_device_module("anygpu")
    peak, reserved = device.stats()["peak_device_bytes"], device.memory_reserved()
    return f"peak {peak / MEBIBYTE:.1f} MiB, reserved {reserved / MEBIBYTE:.1f} MiB"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=WORKLOADS)
    parser.add_argument("limit", help="as for ANYGPU_MEMORY_LIMIT")
    parser.add_argument("--size", choices=("small", "full"), default="full")
    arguments = parser.parse_args()

    limits = ["", arguments.limit]
    sides = [ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for _ in limits]
    starts = [
        side.submit(start, arguments.name, arguments.size == "full", limit)
        for side, limit in zip(sides, limits, strict=True)
    ]
    same = starts[0].result() == starts[1].result()
    print("The results are the same, bit for bit." if same else "The results differ.")

    steps = [side.submit(warm_up).result() for side in sides]
    rounds = [
        [side.submit(time_block, count).result() for side, count in zip(sides, steps, strict=True)]
        for _ in range(TIMED_BLOCKS)
    ]
    for side, limit, blocks in zip(sides, limits, zip(*rounds, strict=True), strict=True):
        seconds, moved = map(statistics.median, zip(*blocks, strict=True))
        print(
            f"{limit or 'no limit':10} {1e3 * seconds:9.2f} ms and {moved / MEBIBYTE:7.1f} MiB"
            f" moved a step; {side.submit(memory).result()}"
        )
    return int(not same)


if __name__ == "__main__":
    sys.exit(main())
