"""Each device type has its own autocast state; unchanged, "cuda" would stay in float32."""

from collections.abc import Callable
from typing import Any

import torch

from anygpu import module
from anygpu._identity import OWN_NAME, reported, resolved, with_names_resolved
from anygpu._patching import mark_constant, replace, wrap

Function = Callable[..., Any]


def _is_enabled(original: Function, device_type: str = OWN_NAME) -> bool:
    return original(resolved(device_type))


def _set_enabled(original: Function, *arguments: Any, **keywords: Any) -> None:
    if len(arguments) + len(keywords) == 1:
        arguments = (OWN_NAME, *arguments)
    with_names_resolved(original, *arguments, **keywords)


def _cast(original: Function, value: Any, device_type: str, dtype: torch.dtype) -> Any:
    return original(value, reported(device_type), dtype)


def _start_scaler(
    original: Function, self: object, device: str = OWN_NAME, *rest: Any, **keywords: Any
) -> None:
    original(self, reported(device), *rest, **keywords)


def install() -> None:
    wrap(torch, "is_autocast_enabled", _is_enabled)
    wrap(torch, "set_autocast_enabled", _set_enabled)
    wrap(torch, "get_autocast_dtype", with_names_resolved)
    wrap(torch, "set_autocast_dtype", with_names_resolved)
    torch.get_autocast_gpu_dtype = lambda: torch.get_autocast_dtype(OWN_NAME)
    mark_constant(torch.is_autocast_enabled)
    mark_constant(torch.get_autocast_dtype)
    # These two compare their device's name with a tensor's; the first does custom_fwd's casts.
    wrap(torch.amp.autocast_mode, "_cast", _cast)
    wrap(torch.amp.GradScaler, "__init__", _start_scaler)
    is_absent = "amp_definitely_not_available"
    replace(torch.cuda.amp.common, is_absent, lambda: not module.devices.is_any_visible())
