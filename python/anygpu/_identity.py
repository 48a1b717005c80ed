"""The name by which the device goes: its own, until the aliases give it that of another."""

from collections.abc import Callable
from typing import Any

import torch

OWN_NAME = "anygpu"
ALIASES = ("cuda", "mps")

name = OWN_NAME
# What C++ takes a torch.device for, whatever Python is told.
true_type: Callable[[torch.device], str] = vars(torch.device)["type"].__get__


def is_ours(tensor: torch.Tensor | torch.UntypedStorage) -> bool:
    return true_type(tensor.device) == OWN_NAME


def resolved(value: Any) -> Any:
    """Return our device or its name for an alias of either, and anything else as it is."""
    if isinstance(value, torch.device) and true_type(value) in ALIASES:
        return torch.device(OWN_NAME, value.index)
    if isinstance(value, str) and value.partition(":")[0] in ALIASES:
        return OWN_NAME + "".join(value.partition(":")[1:])
    return value


def with_names_resolved(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    resolved_keywords = {key: resolved(value) for key, value in keywords.items()}
    return original(*map(resolved, arguments), **resolved_keywords)


def reported(device_type: str) -> str:
    """Return the type that tensors report, for any name of the device."""
    return name if device_type in (OWN_NAME, *ALIASES) else device_type
