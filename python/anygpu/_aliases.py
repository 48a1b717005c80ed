"""Every change to PyTorch's Python that makes "cuda" and "mps" mean this device.

Operators need none: the shim gives a tensor that is made on either device to ours. What is left is
code that looks at a device's name, or that would call the real driver.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from anygpu import _data_parallel, _device, _distributed, _libraries, _native, _profiler, module
from anygpu._patching import constructor_for, replace, wrap
from anygpu.module import devices, memory, random, streams

NAME = "anygpu"
ALIASES = ("cuda", "mps")
LEGACY_KINDS = "BFloat16 Bool Byte Char Double Float Half Int Long Short"

Function = Callable[..., Any]


def _resolved(value: Any) -> Any:
    """Return our device or its name for an alias of either, and anything else as it is."""
    if isinstance(value, torch.device) and value.type in ALIASES:
        return torch.device(NAME, value.index)
    if isinstance(value, str) and value.partition(":")[0] in ALIASES:
        return NAME + "".join(value.partition(":")[1:])
    return value


def _with_names_resolved(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
    resolved_keywords = {name: _resolved(value) for name, value in keywords.items()}
    return original(*map(_resolved, arguments), **resolved_keywords)


def _is_ours(tensor: torch.Tensor) -> bool:
    return tensor.device.type == NAME


def _alias_modules() -> None:
    """torch.cuda and torch.mps. PyTorch's seeding, optimizers and fork_rng call these too."""
    shared = {
        name: getattr(part, name)
        for part in (devices, memory, random, streams)
        for name in part.__all__
    }
    only_cuda = {
        # PyTorch calls this before it makes a tensor on "cuda".
        "_lazy_init": lambda: None,
        "get_device_capability": lambda device=None: (0, 0),
        "ipc_collect": lambda: None,
        "memory_cached": module.memory_reserved,
        "max_memory_cached": module.max_memory_reserved,
        "reset_max_memory_allocated": module.reset_peak_memory_stats,
        "reset_max_memory_cached": module.reset_peak_memory_stats,
    }
    only_mps = {
        "current_allocated_memory": module.memory_allocated,
        "driver_allocated_memory": module.memory_reserved,
        "recommended_max_memory": lambda: module.get_device_properties().total_memory,
    }
    cuda, mps = torch.cuda, torch.mps
    for owner in (cuda, cuda.memory, cuda.random, cuda.streams, mps, mps.event):
        for name, replacement in (shared | only_cuda | only_mps).items():
            if hasattr(owner, name):
                replace(owner, name, replacement)
    # ANYGPU_MEMORY_LIMIT is the way to set a budget.
    cuda.set_per_process_memory_fraction = lambda fraction, device=None: None
    mps.set_per_process_memory_fraction = lambda fraction: None

    backends = torch.backends
    backends.cuda.is_built = lambda: True
    for name in ("is_built", "is_available", "is_macos_or_newer", "is_macos13_or_newer"):
        replace(backends.mps, name, lambda *version, **parts: True)
    replace(backends.mps, "get_name", module.get_device_name)
    # Asking for cuDNN's version loads it, and checks it against the compute capability.
    backends.cudnn.is_available = lambda: False
    backends.cudnn.version = lambda: None

    # These refuse a device that is not the accelerator's own.
    wrap(torch.accelerator, "_get_device_index", _with_names_resolved)
    wrap(torch.accelerator.memory, "_get_device_index", _with_names_resolved)


def _alias_tensors() -> None:
    def cuda(
        self: torch.Tensor,
        device: devices.Device = None,
        non_blocking: bool = False,
        memory_format: torch.memory_format = torch.preserve_format,
    ) -> torch.Tensor:
        if device is None and _is_ours(self):
            device = self.device
        place = torch.device(NAME, devices.index_of(device))
        return self.to(place, non_blocking=non_blocking, memory_format=memory_format)

    def no_interface(self: torch.Tensor) -> None:
        raise AttributeError("anygpu: a tensor's memory cannot be shared with CUDA libraries")

    torch.Tensor.is_cuda = torch.Tensor.is_mps = property(_is_ours)
    # The original refuses `x.cuda(0)` and `x.cuda(y.device)`, which both name our device.
    torch.Tensor.cuda = cuda
    # The original believes is_cuda, and would hand out an address that is not one.
    torch.Tensor.__cuda_array_interface__ = property(no_interface)
    # Storages are allocated without the dispatcher. torch.load moves them with these two.
    wrap(torch.storage, "_to", _with_names_resolved)
    torch.UntypedStorage.mps = lambda self: self.to(device=torch.device(NAME))


class _LegacyType(type):
    """The type of torch.cuda.FloatTensor and its kin."""

    dtype: torch.dtype

    def __call__(cls, *arguments: Any, device: devices.Device = None) -> torch.Tensor:
        if len(arguments) == 1 and isinstance(arguments[0], torch.Tensor):
            return arguments[0].to(NAME, cls.dtype)
        return getattr(torch, cls.__name__)(*arguments).cuda(device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch.Tensor) and _is_ours(value) and value.dtype == cls.dtype


def _alias_legacy_types() -> None:
    """The originals are tied to CUDA's dispatch key, and are unusable in a build without it."""
    dtypes: dict[object, torch.dtype] = {}
    for name in [f"{kind}Tensor" for kind in LEGACY_KINDS.split()]:
        dtype = getattr(torch, name).dtype
        members = {"dtype": dtype, "is_cuda": True, "__module__": "torch.cuda"}
        setattr(torch.cuda, name, _LegacyType(name, (), members))
        dtypes[getattr(torch.cuda, name)] = dtypes[f"torch.cuda.{name}"] = dtype

    def convert(
        original: Function, self: torch.Tensor, dtype: Any = None, *rest: Any, **keywords: Any
    ) -> Any:
        if dtype in dtypes:
            return self.to(NAME, dtypes[dtype], *rest, **keywords)
        return original(self, dtype, *rest, **keywords)

    def set_default(original: Function, kind: Any) -> None:
        if kind in dtypes:
            torch.set_default_dtype(dtypes[kind])
            torch.set_default_device(NAME)
        else:
            original(kind)
            if torch.get_default_device().type == NAME:
                torch.set_default_device(None)

    wrap(torch.Tensor, "type", convert)
    wrap(torch, "set_default_tensor_type", set_default)


def _alias_autocast() -> None:
    """Each device type has its own autocast state; unchanged, "cuda" would stay in float32."""

    def is_enabled(original: Function, device_type: str = NAME) -> bool:
        return original(_resolved(device_type))

    def set_enabled(original: Function, *arguments: Any, **keywords: Any) -> None:
        if len(arguments) + len(keywords) == 1:
            arguments = (NAME, *arguments)
        _with_names_resolved(original, *arguments, **keywords)

    def start_scaler(
        original: Function, self: object, device: str = NAME, *rest: Any, **keywords: Any
    ) -> None:
        original(self, _resolved(device), *rest, **keywords)

    wrap(torch, "is_autocast_enabled", is_enabled)
    wrap(torch, "set_autocast_enabled", set_enabled)
    wrap(torch, "get_autocast_dtype", _with_names_resolved)
    wrap(torch, "set_autocast_dtype", _with_names_resolved)
    torch.get_autocast_gpu_dtype = lambda: torch.get_autocast_dtype(NAME)
    # These two compare their device's name with a tensor's; the first does custom_fwd's casts.
    wrap(
        torch.amp.autocast_mode,
        "_cast",
        lambda original, value, device_type, dtype: original(value, _resolved(device_type), dtype),
    )
    wrap(torch.amp.GradScaler, "__init__", start_scaler)


def _alias_generator() -> None:
    """The original asks CUDA's hooks, which cannot be replaced."""
    original = torch.Generator
    torch.Generator = constructor_for(
        original, lambda cls, device="cpu": original.__new__(cls, _resolved(device))
    )


def _alias_compile() -> None:
    """The engine fuses eager code by itself, so even tracing would only cost time."""

    def compile_nothing(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
        torch.compiler.set_stance("force_eager")
        return original(*arguments, **keywords)

    wrap(torch, "compile", compile_nothing)


@functools.cache
def install() -> None:
    if torch.cuda.is_initialized():
        raise RuntimeError("anygpu: activate() must come before the first use of CUDA")
    _device.register()
    _native.install_aliases()
    _alias_modules()
    _alias_tensors()
    _alias_legacy_types()
    _alias_autocast()
    _alias_generator()
    _data_parallel.install()
    _distributed.alias_nccl(_with_names_resolved)
    _alias_compile()
    _libraries.follow_aliases()
    _profiler.names.add("cuda")
