"""Every change to PyTorch's Python that presents the device as a CUDA card, or as a Mac's GPU.

Operators need none: the shim gives a tensor that is made on either device to ours. What is left is
code that looks at a device's name, or that would call the real driver.
"""

import functools

import torch

from anygpu import _device, _distributed, _native, _profiler
from anygpu._aliases import (
    autocast,
    backends,
    choice,
    compiling,
    data_parallel,
    extensions,
    legacy_types,
    modules,
    names,
)


@functools.cache
def _patch() -> None:
    if torch.cuda.is_initialized():
        raise RuntimeError("anygpu: activate() must come before the first use of CUDA")
    _device.register()
    _native.install_aliases()
    for part in (names, modules, backends, legacy_types, autocast, compiling, extensions):
        part.install()
    data_parallel.install()
    _distributed.alias_nccl()
    _profiler.names.add("cuda")


def install(identity: str | None) -> None:
    """Without an `identity`, the program's source decides."""
    _patch()
    choice.make(identity)
