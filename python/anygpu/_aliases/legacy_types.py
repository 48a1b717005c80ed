"""torch.cuda.FloatTensor and its kin. The originals are tied to CUDA's dispatch key."""

from collections.abc import Callable
from typing import Any

import torch

from anygpu import _identity
from anygpu._identity import ALIASES, OWN_NAME, is_ours
from anygpu._patching import wrap
from anygpu.module.devices import Device

KINDS = "BFloat16 Bool Byte Char Double Float Half Int Long Short"

Function = Callable[..., Any]

# By each type, and by its names.
_dtypes: dict[object, torch.dtype] = {}


class _LegacyType(type):
    dtype: torch.dtype

    def __call__(cls, *arguments: Any, device: Device = None) -> torch.Tensor:
        if len(arguments) == 1 and isinstance(arguments[0], torch.Tensor):
            return arguments[0].to(OWN_NAME, cls.dtype)
        return getattr(torch, cls.__name__)(*arguments).cuda(device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch.Tensor) and is_ours(value) and value.dtype == cls.dtype


def _convert(
    original: Function, self: torch.Tensor, dtype: Any = None, *rest: Any, **keywords: Any
) -> Any:
    if dtype in _dtypes:
        return self.to(OWN_NAME, _dtypes[dtype], *rest, **keywords)
    result = original(self, dtype, *rest, **keywords)
    return result.replace(OWN_NAME, _identity.name) if dtype is None else result


def _new_on_device(cls: type, *arguments: Any, **keywords: Any) -> torch.Tensor:
    """`torch.Tensor(...)` follows the default type, and not the default device."""
    made = torch._C.TensorBase.__new__(cls, *arguments, **keywords)
    is_alias = any(isinstance(each, torch.Tensor) for each in arguments)
    return made.to(OWN_NAME) if cls is torch.Tensor and not is_alias and not keywords else made


def _set_default(original: Function, kind: Any) -> None:
    if kind in _dtypes:
        torch.set_default_dtype(_dtypes[kind])
        torch.set_default_device(OWN_NAME)
        torch.Tensor.__new__ = _new_on_device
        return
    original(kind)
    if vars(torch.Tensor).get("__new__") is _new_on_device:
        del torch.Tensor.__new__
        torch.set_default_device(None)


def install() -> None:
    for name in [f"{kind}Tensor" for kind in KINDS.split()]:
        dtype = getattr(torch, name).dtype
        kind = _LegacyType(name, (), {"dtype": dtype, "is_cuda": True, "__module__": "torch.cuda"})
        setattr(torch.cuda, name, kind)
        _dtypes.update(dict.fromkeys([kind, *(f"torch.{each}.{name}" for each in ALIASES)], dtype))
    wrap(torch.Tensor, "type", _convert)
    wrap(torch, "set_default_tensor_type", _set_default)
