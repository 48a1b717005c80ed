"""Sends tensors to other processes, by copy: no route can share its memory."""

import io
import warnings
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing import reductions

from anygpu._identity import OWN_NAME, is_ours
from anygpu._patching import wrap


def _receive(contents: bytes, index: int, kind: type, requires_grad: bool) -> torch.Tensor:
    values = torch.load(io.BytesIO(contents), weights_only=True).to(torch.device(OWN_NAME, index))
    if kind is torch.nn.Parameter:
        return kind(values, requires_grad)
    return values.requires_grad_(requires_grad)


def _raise(error: Exception) -> None:
    raise error


def _reduce(tensor: torch.Tensor) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    if not is_ours(tensor):
        return reductions.reduce_tensor(tensor)
    if tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "anygpu_is_shared"):
        warnings.warn(
            "anygpu: another process gets a copy of a GPU's tensor, even after share_memory_()",
            stacklevel=1,
        )
    contents = io.BytesIO()
    try:
        torch.save(tensor.detach().cpu(), contents)
    except (IndexError, RuntimeError) as error:
        # A queue's own thread would only print it, and the receiver would wait for ever.
        return _raise, (error,)
    return _receive, (contents.getvalue(), tensor.device.index, type(tensor), tensor.requires_grad)


def _share(original: Callable[..., Any], storage: Any, *arguments: Any, **keywords: Any) -> Any:
    if not is_ours(storage):
        return original(storage, *arguments, **keywords)
    storage.anygpu_is_shared = True
    return storage


def _new_batch(original: Callable[..., Any], size: int, *, device: Any = "cpu") -> Any:
    """A loader's worker collates into one of these."""
    if torch.device(device) == torch.device(OWN_NAME, torch.device(device).index):
        return torch.UntypedStorage(size, device=device)
    return original(size, device=device)


def register() -> None:
    for kind in (torch.Tensor, torch.nn.Parameter):
        ForkingPickler.register(kind, _reduce)
    wrap(torch.UntypedStorage, "share_memory_", _share)
    wrap(torch.UntypedStorage, "_new_shared", _new_batch)
    torch.UntypedStorage._new_shared = staticmethod(torch.UntypedStorage._new_shared)
