"""Search for shapes at which a product, a convolution or attention is unusually slow.

    python bench/cliffs.py --seed 1 --count 200 --against cuda

Each case has random sizes, dtype, layout and options, and is timed on PyTorch's own device and on
anygpu's default route. The table lists the worst ratios first. A case's number and the seed give
the same case again: see --only.

Compiling takes most of the time, so several processes first run and compare their share of the
cases together. Then they take turns to time them. The exit status is 1 if a case fails, is wrong,
or passes the limit.
"""

import argparse
import contextlib
import importlib
import math
import multiprocessing
import queue
import statistics
import sys
import time
from dataclasses import dataclass, field
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Barrier, Lock
from typing import Any

import torch
from random_layers import Step, draw_layer

BLOCKS = 3
BLOCK_SECONDS = 0.008
ERROR_LIMIT = 0.03  # a relative L2 distance, wide enough for two computations in bfloat16
SAMPLE_SIZE = 1 << 12


@dataclass
class Measurement:
    samples: list[list[float]] = field(default_factory=list)  # of each result
    ms: float = math.nan
    failure: str = ""


@dataclass
class Result:
    number: int
    description: str
    ours: Measurement
    theirs: Measurement

    @property
    def ratio(self) -> float:
        return self.ours.ms / self.theirs.ms

    @property
    def failure(self) -> str:
        return self.ours.failure or self.theirs.failure

    def is_right(self) -> bool:
        pairs = zip(self.ours.samples, self.theirs.samples, strict=True)
        return all(math.dist(x, y) <= ERROR_LIMIT * max(math.hypot(*y), 1) for x, y in pairs)


def sample(result: torch.Tensor) -> list[float]:
    values = result.detach().flatten()
    return values[:: max(len(values) // SAMPLE_SIZE, 1) | 1].float().tolist()


def step_ms(step: Step, device: str) -> float:
    def block_seconds(steps: int) -> float:
        start = time.perf_counter()
        total = torch.zeros((), device=device)
        for _ in range(steps):
            for result in step():  # each is used, so that no device can skip it
                total += result.detach().as_strided((), ())
        total.item()
        return (time.perf_counter() - start) / steps

    steps = math.ceil(BLOCK_SECONDS / min(block_seconds(3), block_seconds(3)))
    return 1e3 * min(block_seconds(steps) for _ in range(BLOCKS))


def work(
    device: str, numbers: list[int], seed: int, barrier: Barrier, turn: Lock, done: "Queue[Any]"
) -> None:
    if device == "anygpu":
        importlib.import_module("anygpu")
    torch.backends.cudnn.allow_tf32 = False
    give_memory_back = getattr(getattr(torch, device), "empty_cache", lambda: None)
    layers = {number: draw_layer(f"{seed} {number}") for number in numbers}
    measurements = {number: Measurement() for number in numbers}
    for number, measurement in measurements.items():
        try:
            measurement.samples = [sample(result) for result in layers[number].prepare(device)()]
        except RuntimeError as error:
            measurement.failure = str(error).splitlines()[0]
        give_memory_back()
    barrier.wait()
    with turn:
        for number, measurement in measurements.items():
            if not measurement.failure:
                measurement.ms = step_ms(layers[number].prepare(device), device)
            done.put(((device, number), measurement))
        give_memory_back()
    barrier.wait()  # a process that closes its device would disturb the next one's timing


def search(numbers: list[int], seed: int, against: str, jobs: int) -> list[Result]:
    shares = [("anygpu", numbers[i::jobs]) for i in range(jobs)]
    shares += [(against, numbers[i :: jobs // 4 + 1]) for i in range(jobs // 4 + 1)]
    context = multiprocessing.get_context("spawn")
    barrier, turn, done = context.Barrier(len(shares)), context.Lock(), context.Queue()
    workers = [
        context.Process(target=work, args=(*share, seed, barrier, turn, done), daemon=True)
        for share in shares
    ]
    for worker in workers:
        worker.start()
    measured: dict[tuple[str, int], Measurement] = {}
    while len(measured) < 2 * len(numbers):
        if any(worker.exitcode for worker in workers):
            sys.exit("A process crashed.")
        with contextlib.suppress(queue.Empty):
            measured.update([done.get(timeout=1)])
    return [
        Result(
            n, draw_layer(f"{seed} {n}").description, measured["anygpu", n], measured[against, n]
        )
        for n in numbers
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--only", type=int, nargs="+", metavar="NUMBER", help="run these cases")
    parser.add_argument("--against", default="cuda", metavar="DEVICE", help="cuda, mps or cpu")
    parser.add_argument("--jobs", type=int, default=2, help="processes; each takes up to 4 GiB")
    parser.add_argument("--limit", type=float, default=4, help="the worst ratio that is allowed")
    parser.add_argument(
        "--from-ms", type=float, default=0.2, help="cases that DEVICE does sooner have no limit"
    )
    arguments = parser.parse_args()
    numbers = sorted(set(arguments.only or range(arguments.count)))
    results = search(numbers, arguments.seed, arguments.against, min(arguments.jobs, len(numbers)))

    def verdict(result: Result) -> str:
        if result.failure or not result.is_right():
            return "FAILED" if result.failure else "WRONG"
        is_cliff = result.theirs.ms > arguments.from_ms and result.ratio > arguments.limit
        return "CLIFF" if is_cliff else ""

    print(f"{'case':>5} {'ratio':>6} {'ms':>8} {arguments.against + ' ms':>8}")
    for result in sorted(results, key=lambda result: (not result.failure, -result.ratio)):
        figures = (
            f"{result.number:5} {result.ratio:6.2f} {result.ours.ms:8.3f} {result.theirs.ms:8.3f}"
        )
        print(figures, verdict(result).ljust(6), result.description, result.failure)
    ratios = [result.ratio for result in results if result.theirs.ms > arguments.from_ms]
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"{len(ratios)} cases take {arguments.against} over {arguments.from_ms} ms.", end=" ")
        print(f"Their geometric mean is {mean:.2f}, and the worst is {max(ratios):.2f}.")
    return int(any(map(verdict, results)))


if __name__ == "__main__":
    sys.exit(main())
