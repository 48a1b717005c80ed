"""torch.compile. The engine fuses eager code by itself, so even tracing would only cost time."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from anygpu._patching import wrap

# Others are asked for because of their tracing, as torch.cond and flex_attention ask for theirs.
BACKENDS_FOR_SPEED = None, "inductor", "cudagraphs"


def _compile(original: Callable[..., Any], model: Any = None, **options: Any) -> Any:
    if options.get("backend") not in BACKENDS_FOR_SPEED or options.get("disable"):
        return original(model, **options)
    if model is None:
        return functools.partial(torch.compile, **options)
    # A module comes back wrapped as by compiling, so its checkpoints have the same keys.
    return torch.compiler.disable(model)


def install() -> None:
    wrap(torch, "compile", _compile)
