"""`torch.anygpu`: what `torch.cuda` is to CUDA."""

import torch

from anygpu import _native
from anygpu.module.devices import *  # noqa: F403
from anygpu.module.graphs import *  # noqa: F403
from anygpu.module.memory import *  # noqa: F403
from anygpu.module.random import *  # noqa: F403
from anygpu.module.statistics import *  # noqa: F403
from anygpu.module.streams import *  # noqa: F403

# Activation checkpointing keeps the generator's state only for a module that says this.
_initialized = True


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def _lazy_init() -> None:
    """Without this to call, PyTorch never counts the device as started, and skips waits for it."""


def _is_in_bad_fork() -> bool:
    return _native.has_lost_gpu_to_fork()
