"""Adds the devices' kernels to torch.profiler, whose own recorder is left to watch the CPU."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.autograd.profiler_util import FunctionEvent

from anygpu import _native
from anygpu._patching import wrap
from anygpu.module.devices import synchronize_those_in_use

Function = Callable[..., Any]
# What a profile may call this device. The aliases add theirs.
names = {"anygpu"}


class _Step(NamedTuple):
    device: int
    category: str
    name: str
    start_ns: int  # since the epoch, as the recorder counts
    microseconds: float


def _take_steps() -> list[_Step]:
    now = time.time_ns()
    rows = [line.split(" ", 4) for line in _native.stop_profiling()]
    return [
        _Step(int(device), category, name, now - int(1e9 * float(age)), 1e6 * float(seconds))
        for device, category, age, seconds, name in rows
        if name != "self-test"
    ]


def _create(original: Function, self: Any, *arguments: Any, **keywords: Any) -> None:
    name = "cuda" if keywords.get("use_cuda") else keywords.get("use_device")
    if name not in names:
        original(self, *arguments, **keywords)
        return
    keywords.pop("use_cuda", None)
    original(self, *arguments, **keywords | {"use_device": None, "use_cpu": True})
    self.use_device, self.anygpu_steps = name, []


def _start(original: Function, self: Any) -> None:
    if hasattr(self, "anygpu_steps"):
        synchronize_those_in_use()
        _native.start_profiling()
        synchronize_those_in_use()
    original(self)


def _stop(original: Function, self: Any, *exception: object) -> Any:
    if hasattr(self, "anygpu_steps") and self.enabled:
        try:
            synchronize_those_in_use()
        finally:
            self.anygpu_steps = _take_steps()
        synchronize_those_in_use()
    return original(self, *exception)


def _list_events(original: Function, self: Any, result: Any, **keywords: Any) -> Any:
    events = original(self, result, **keywords)
    for step in getattr(self, "anygpu_steps", []):
        start = (step.start_ns - result.trace_start_ns()) / 1e3
        kernel = FunctionEvent(
            id=-1,
            name=step.name,
            thread=0,
            stack=[],
            start_us=start,
            end_us=start + step.microseconds,
            use_device=self.use_device,
            device_type=torch.autograd.DeviceType.PrivateUse1,
            device_index=step.device,
        )
        events.append(kernel)
    return events


def _export(original: Function, self: Any, path: str, *rest: Any, **keywords: Any) -> None:
    original(self, path, *rest, **keywords)
    if not getattr(self, "anygpu_steps", []):
        return
    trace = json.loads(Path(path).read_bytes(), strict=False)
    origin = trace.get("baseTimeNanoseconds", 0)
    trace["traceEvents"] += [
        {"ph": "X", "cat": step.category, "name": step.name, "pid": "anygpu", "tid": step.device}
        | {"ts": (step.start_ns - origin) / 1e3, "dur": step.microseconds}
        for step in self.anygpu_steps
    ]
    Path(path).write_text(json.dumps(trace))


def register() -> None:
    profile = torch.autograd.profiler.profile
    wrap(profile, "__init__", _create)
    wrap(profile, "_start_trace", _start)
    wrap(profile, "__exit__", _stop)
    wrap(profile, "_parse_kineto_results", _list_events)
    wrap(profile, "export_chrome_trace", _export)
    wrap(
        torch.profiler.profiler,
        "supported_activities",
        lambda original: original() | {torch.profiler.ProfilerActivity.PrivateUse1},
    )
