"""Puts new tensors on the device, for a script that never names one."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data import _utils, dataloader

from anygpu import module
from anygpu._patching import wrap

_installed = False


def _new_generator(original: Callable[..., Any], cls: type, device: Any = None) -> Any:
    return original(cls, torch.get_default_device() if device is None else device)


def _load_on_cpu(original: Callable[..., None], /, *arguments: Any, **keywords: Any) -> None:
    torch.set_default_device(None)
    original(*arguments, **keywords)


def _next_batch(original: Callable[[Any], Any], iterator: Any) -> Any:
    device = torch.get_default_device()
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), original(iterator))


def install() -> None:
    global _installed
    torch.set_default_device("anygpu")
    if _installed:
        return
    _installed = True
    # Random tensors need a generator of their own device, as shuffling and splitting do.
    wrap(torch.Generator, "__new__", _new_generator)
    torch.utils.data.random_split.__defaults__ = (module.default_generators[0],)
    # A worker cannot send device memory, and data from NumPy or from files starts on the CPU.
    wrap(_utils.worker, "_worker_loop", _load_on_cpu)
    wrap(dataloader._BaseDataLoaderIter, "__next__", _next_batch)
