"""torch.cuda, torch.mps and torch.accelerator. PyTorch's seeding and optimizers call these too."""

import functools
import pkgutil
from typing import Any

import torch

from anygpu import _native, module
from anygpu._aliases import choice, cuda, refusals
from anygpu._aliases.cuda import change_nothing, do_nothing
from anygpu._patching import mark_constant, replace, when_imported
from anygpu.module import devices, graphs, memory, random, streams

# These are written in terms of the rest.
KEPT = {"check_error", "cudaStatus", "get_gencode_flags", "make_graphed_callables", "range"}
DTYPES = (
    torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.float16,
    torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128,
)  # fmt: skip
CONSTANT = (
    "device_count", "get_device_capability", "get_device_name", "is_available", "is_bf16_supported",
)  # fmt: skip
KEPT_MODULES = {"amp", "comm"}
PROFILER = {"start": do_nothing, "stop": do_nothing, "profile": change_nothing}


def count_as(identity: str) -> int:
    return module.device_count() if choice.is_now(identity) else 0


def is_available_as(identity: str) -> bool:
    return choice.is_now(identity) and devices.is_any_visible()


def _common(identity: str) -> dict[str, Any]:
    parts = devices, graphs, memory, random, streams
    return {name: getattr(part, name) for part in parts for name in part.__all__} | {
        "device_count": lambda: count_as(identity),
        "is_available": lambda: is_available_as(identity),
        "is_initialized": lambda: bool(_native.open_indices()),
        "_initialized": True,
        "_is_in_bad_fork": module._is_in_bad_fork,
        "_lazy_init": do_nothing,
    }


def _set_mps_fraction(fraction: float) -> None:
    if not 0 <= fraction <= 2:
        raise ValueError(f"anygpu: a memory fraction is from 0 to 2, not {fraction}")
    memory.set_memory_fraction(min(fraction, 1) or 1)  # 0 means no limit


MPS = {
    "current_allocated_memory": module.memory_allocated,
    "driver_allocated_memory": module.memory_reserved,
    "recommended_max_memory": lambda: module.get_device_properties().total_memory,
    "set_per_process_memory_fraction": _set_mps_fraction,
}
# The other modules' `is_available` is about their own feature.
FEATURES = {
    "is_available": lambda *_: False,
    "is_capturing_metal": lambda: False,
    "is_enabled": lambda: False,
    "is_localization_supported": lambda *_, **__: False,
    "is_metal_capture_enabled": lambda: False,
}


def _serve_package(package: Any, served: dict[str, Any]) -> None:
    legacy_types = {name for name in vars(package) if name.endswith(("Storage", "Tensor"))}
    refusals.serve(package, served, KEPT | legacy_types)
    inner = served | FEATURES | PROFILER | cuda.NVTX
    for found in pkgutil.iter_modules(package.__path__):
        if not found.name.startswith("_") and found.name not in KEPT_MODULES:
            serve = functools.partial(refusals.serve, served=inner, kept=KEPT)
            when_imported(f"{package.__name__}.{found.name}", serve)


def install() -> None:
    refusals.refuse_driver_calls()
    for name in ("_cuda_clearCublasWorkspaces", "_host_emptyCache"):  # called when tidying up
        replace(torch._C, name, do_nothing)
    _serve_package(torch.cuda, _common("cuda") | cuda.FUNCTIONS)
    for name in CONSTANT:
        mark_constant(getattr(torch.cuda, name))
    common = _common("mps")
    _serve_package(torch.mps, common | MPS)
    # Code for any accelerator expects these of the module that has the accelerator's name.
    for name, value in common.items():
        if not hasattr(torch.mps, name):
            replace(torch.mps, name, value)
    replace(torch._C, "_accelerator_emptyHostCache", do_nothing)
    replace(torch._C, "_accelerator_getDeviceCapability", lambda _: {"supported_dtypes": {*DTYPES}})
