"""transformers' `generate` with a static cache: it compiles its step, and reads its flag for
stopping a step late, so that the host prepares one token while the device makes the last."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from anygpu import _identity, _native
from anygpu._identity import OWN_NAME, true_type
from anygpu._patching import when_imported, wrap

Function = Callable[..., Any]


def _may_compile(original: Function, model: Any, inputs: Any, config: Any) -> bool:
    """It knows its devices by name. Its name for the cache differs between releases."""
    is_static = any(getattr(value, "is_compileable", False) for value in inputs.values())
    if is_static and true_type(model.device) == OWN_NAME:
        from transformers import CompileConfig

        config = copy.copy(config)
        config.compile_config = copy.copy(config.compile_config) or CompileConfig()
        config.compile_config._compile_all_devices = True
    return bool(original(model, inputs, config))


def _may_defer(
    original: Function, device: torch.device, cache: Any, *rest: Any, **named: Any
) -> bool:
    if true_type(device) != OWN_NAME:
        return bool(original(device, cache, *rest, **named))
    is_static = getattr(cache, "is_compileable", False)
    return bool(is_static and original(torch.device("mps"), cache, *rest, **named))


def _check_late(original: Function, *arguments: Any) -> bool:
    with _native.deferring_reads():
        return bool(original(*arguments))


def _may_share_heads(original: Function, mask: Any, key: torch.Tensor, *rest: Any) -> bool:
    """With a mask it would copy the keys and values for each head, as CUDA's kernels need."""
    return bool(original(None if key.device.type == _identity.name else mask, key, *rest))


def _patch_attention(attention: Any) -> None:
    if hasattr(attention, "use_gqa_in_sdpa"):
        wrap(attention, "use_gqa_in_sdpa", _may_share_heads)


def _patch(generation: Any) -> None:
    if hasattr(generation.GenerationMixin, "_valid_auto_compile_criteria"):
        wrap(generation.GenerationMixin, "_valid_auto_compile_criteria", _may_compile)
    if check := getattr(generation, "DeferredStopCheck", None):
        wrap(check, "is_supported", _may_defer)
        check.is_supported = staticmethod(check.is_supported)
        wrap(check, "__call__", _check_late)


def register() -> None:
    when_imported("transformers.generation.utils", _patch)
    when_imported("transformers.integrations.sdpa_attention", _patch_attention)
