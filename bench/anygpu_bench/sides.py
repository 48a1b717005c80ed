"""Times a case on several devices, each in its own process, and compares their first results.

All sides set a case up together, then take turns at timed blocks, and the median block counts. An
element of every result goes into a total that ends the block, so no side can skip work. Ratios and
errors are against the first side. Data is made on the CPU from one seed, and the error is the
relative L2 distance of the first step's results. float32 is compared with float32: cuDNN's rounding
to TF32, which PyTorch allows by default, is off unless a case asks.
"""

from __future__ import annotations

import gc
import importlib
import math
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import torch

BLOCKS = 5
BLOCK_SECONDS = 0.1
SAMPLE_SIZE = 1 << 16
# Wide enough for two 16-bit computations, which round differently. Wrong values score near 1.
ERROR_LIMIT = 0.05

Step = Callable[[], torch.Tensor]
Case = Callable[[str], Step]  # of a device; it must be picklable
Report = dict[str, Any]


class Side:
    """One device, in its own process."""

    def __init__(self, side: str) -> None:
        name, _, folder = side.partition("@")
        self.compiles = name.endswith("+compile")
        self.device, _, route = name.removesuffix("+compile").partition(":")
        if folder:
            sys.path.insert(0, folder)
        if self.device == "anygpu":
            os.environ.update(ANYGPU_DEVICE=route, ANYGPU_FALLBACK="quiet")
            importlib.import_module("anygpu")
        torch.backends.cudnn.allow_tf32 = False
        self.module = getattr(torch, self.device)

    def fallbacks(self) -> dict[str, int]:
        return self.module.stats()["cpu_fallbacks"] if self.device == "anygpu" else {}

    def prepare(self, case: Case) -> Report:
        torch.manual_seed(1)
        before = self.fallbacks()
        getattr(self.module, "reset_peak_memory_stats", lambda: None)()
        self.step = case(self.device)
        if self.compiles:
            torch.compiler.reset()
            self.step = torch.compile(self.step)
        start = time.perf_counter()
        values = self.step().detach().flatten()
        values = values[:: max(len(values) // SAMPLE_SIZE, 1) | 1].cpu()
        first_seconds = time.perf_counter() - start
        self.steps = 1
        if self.time_block() < 1e3 * BLOCK_SECONDS:
            self.steps = 4
            self.time_block()
        sample = torch.view_as_real(values) if values.is_complex() else values
        fallbacks = [op for op, count in self.fallbacks().items() if count != before.get(op)]
        return {
            "sample": sample.double().flatten().tolist(),
            "first_step_ms": 1e3 * first_seconds,
            "fallbacks": fallbacks,
            "peak_bytes": getattr(self.module, "max_memory_allocated", lambda: None)(),
        }

    def size_blocks(self) -> None:
        self.steps = max(round(1e3 * BLOCK_SECONDS / self.time_block()), 1)

    def time_block(self) -> float:
        """Return milliseconds a step."""
        start = time.perf_counter()
        total = torch.zeros((), device=self.device)
        for _ in range(self.steps):
            total += self.step().detach().as_strided((), ()).real
        total.item()
        return 1e3 * (time.perf_counter() - start) / self.steps

    def release(self) -> None:
        self.__dict__.pop("step", None)
        gc.collect()
        getattr(self.module, "empty_cache", lambda: None)()


def serve(connection: Connection, side: str) -> None:
    served = Side(side)
    while True:
        try:
            request = connection.recv()
        except EOFError:
            return
        try:
            connection.send(getattr(served, request[0])(*request[1:]))
        except Exception as error:
            connection.send(RuntimeError(f"{type(error).__name__}: {str(error)[:200]}"))


class Remote:
    """A Side's process. One that has died is started again for the next case."""

    def __init__(self, side: str) -> None:
        self.side = side
        self.start()

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, self.side), daemon=True).start()

    def ask(self, *request: str | Case) -> Remote:
        self.connection.send(request)
        return self

    def answer(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.start()
            return RuntimeError("the process crashed")


def distance(actual: list[float], expected: list[float]) -> float:
    if len(actual) != len(expected):
        return math.inf
    error = math.dist(actual, expected) / max(math.hypot(*expected), 1e-30)
    return math.inf if math.isnan(error) else error


def measure(case: Case, remotes: list[Remote]) -> dict[str, Report]:
    for remote in remotes:
        remote.ask("prepare", case)
    prepared = {remote: remote.answer() for remote in remotes}
    blocks: dict[Remote, list[Any]] = {r: [] for r in remotes if isinstance(prepared[r], dict)}
    for remote in blocks:
        remote.ask("size_blocks").answer()
    for _ in range(BLOCKS):
        for remote, times in blocks.items():
            if not times or (isinstance(times[-1], float) and sum(times) < 2e3):
                times.append(remote.ask("time_block").answer())
    for remote in remotes:
        remote.ask("release").answer()

    reports: dict[str, Report] = {}
    samples = {remote: prepared[remote].pop("sample") for remote in blocks}
    for remote in remotes:
        last = blocks[remote][-1] if remote in blocks else prepared[remote]
        if isinstance(last, Exception):
            reports[remote.side] = {"failure": str(last)}
            continue
        report = reports[remote.side] = prepared[remote]
        report["step_ms"] = statistics.median(blocks[remote])
        if "step_ms" in (first := reports[remotes[0].side]):
            report["ratio"] = report["step_ms"] / first["step_ms"]
            report["error"] = distance(samples[remote], samples[remotes[0]])
    return reports


def has_failed(report: Report) -> bool:
    return "failure" in report or report.get("error", 0) > ERROR_LIMIT
