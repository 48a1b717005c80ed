"""Makes everything that has a device report the identity, and everything that takes one accept it.

Tensors, storages, generators, streams and the accelerator all answer with a `torch.device`. So that
class alone is changed: ours prints as "cuda", say, and `torch.device("cuda")` is ours. The two are
then equal in C++ as well, and `x.device` costs what it did.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses import FakeTensor

from anygpu import _identity
from anygpu._identity import ALIASES, OWN_NAME, is_ours, resolved, true_type, with_names_resolved
from anygpu._patching import wrap, wrap_constructor
from anygpu.module import devices

Function = Callable[..., Any]


def _new_device(original: Function, cls: type, /, *arguments: Any, **keywords: Any) -> Any:
    # The other alias stays apart, or `device == torch.device("mps")` would hold on "cuda".
    device = original(cls, *arguments, **keywords)
    return original(cls, OWN_NAME, device.index) if true_type(device) == _identity.name else device


def _type_of(device: torch.device) -> str:
    kind = true_type(device)
    return _identity.name if kind == OWN_NAME else kind


def _reduce_device(device: torch.device) -> tuple[type, tuple[object, ...]]:
    return torch.device, (device.type,) if device.index is None else (device.type, device.index)


def _renamed(original: Function, device: torch.device) -> str:
    return original(device).replace(OWN_NAME, _identity.name)


def _rename_devices() -> None:
    wrap_constructor(torch.device, _new_device)
    torch.device.type = property(_type_of)
    torch.device.__reduce__ = _reduce_device
    wrap(torch.device, "__str__", _renamed)
    wrap(torch.device, "__repr__", _renamed)


def _cuda(
    self: torch.Tensor,
    device: devices.Device = None,
    non_blocking: bool = False,
    memory_format: torch.memory_format = torch.preserve_format,
) -> torch.Tensor:
    if device is None and is_ours(self):
        device = self.device
    place = torch.device(OWN_NAME, devices.index_of(device))
    return self.to(place, non_blocking=non_blocking, memory_format=memory_format)


def _no_interface(self: torch.Tensor) -> None:
    raise AttributeError("anygpu: a tensor's memory cannot be shared with CUDA libraries")


def _alias_tensors() -> None:
    tensor = torch.Tensor
    tensor.is_cuda = property(lambda self: _identity.name == "cuda" and is_ours(self))
    tensor.is_mps = property(lambda self: _identity.name == "mps" and is_ours(self))
    tensor.is_anygpu = property(is_ours)
    # The original refuses `x.cuda(0)` and `x.cuda(y.device)`, which both name our device.
    tensor.cuda = _cuda
    wrap(tensor, OWN_NAME, lambda _, *arguments, **keywords: _cuda(*arguments, **keywords))
    # The original believes is_cuda, and would hand out an address that is not one.
    tensor.__cuda_array_interface__ = property(_no_interface)


def _restore(storage: torch.UntypedStorage, location: str) -> torch.UntypedStorage | None:
    if location.partition(":")[0] not in (OWN_NAME, *ALIASES):
        return None
    return storage.to(device=torch.device(resolved(location)))


def _alias_storages() -> None:
    """They are allocated without the dispatcher."""
    storage = torch.UntypedStorage
    wrap(storage, "__new__", with_names_resolved)
    wrap(torch.storage, "_to", with_names_resolved)
    storage.mps = lambda self: self.to(device=torch.device(OWN_NAME))
    wrap(storage, "is_shared", lambda original, self: is_ours(self) or original(self))
    # PyTorch's own loaders refuse the name that is not the identity.
    torch.serialization.register_package(1, lambda _: None, _restore)


def _parse_to(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
    device, *rest = original(*arguments, **keywords)
    return resolved(device), *rest


def _fork_rng(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
    """It would find no device of the name that is not the identity, and save no state."""
    kind = keywords.pop("device_type", None) or _identity.name
    return original(*arguments, device_type=_identity.reported(kind), **keywords)


def _resolve_arguments() -> None:
    """These take a device, and do not pass it through the dispatcher."""
    for cls in (torch.Generator, torch.Stream, torch.Event):
        wrap_constructor(cls, with_names_resolved)
    wrap(FakeTensor, "__new__", with_names_resolved)
    wrap(torch, "asarray", with_names_resolved)
    for method in ("new", "is_pinned", "pin_memory"):
        wrap(torch.Tensor, method, with_names_resolved)
    wrap(torch.random, "fork_rng", _fork_rng)
    wrap(torch._C._nn, "_parse_to", _parse_to)
    for owner in (torch.accelerator, torch.accelerator.memory):
        wrap(owner, "_get_device_index", with_names_resolved)


def install() -> None:
    _rename_devices()
    _alias_tensors()
    _alias_storages()
    _resolve_arguments()
