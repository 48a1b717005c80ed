"""Saved inputs that a script may change before the backward pass, since eager code allows it."""

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

import torch

from anygpu import _native


class Backup:
    """A tensor's value, which the engine copies only if the tensor is written."""

    def __init__(self, handle: ctypes.c_void_p) -> None:
        self.handle = handle
        weakref.finalize(self, _native.free_backup, handle).atexit = False


def has_saving_hooks() -> bool:
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


def set_aside(saved: list[Any], places: Sequence[int]) -> dict[int, Backup]:
    """A checkpoint or an offload must be able to drop what is saved, so it is given a clone."""
    backups = {}
    for place in places:
        if not has_saving_hooks() and (handle := _native.back_up(saved[place])):
            backups[place], saved[place] = Backup(handle), None
        else:
            saved[place] = saved[place].clone()
    return backups


def put_back(saved: Sequence[Any], backups: dict[int, Backup]) -> list[Any]:
    tensors = list(saved)
    for place, backup in backups.items():
        tensors[place] = _native.restore(backup.handle)
    return tensors
