"""The back end for torch.compile. Dynamo is imported only once a program asks for it."""

from collections.abc import Callable
from typing import Any

import torch

from anygpu._patching import when_imported, wrap


def backend(graph: torch.fx.GraphModule, inputs: list[Any], **_: object) -> Callable[..., Any]:
    """Every mode is the same to it."""
    from anygpu._compiler import tracing

    return tracing.compiled(graph, inputs)


def _in_place_of_inductor(
    original: Callable[..., Any], self: object, graph: Any, inputs: Any, **keywords: Any
) -> Any:
    from anygpu._compiler import inspection

    is_ours = inspection.our_devices(graph)
    return backend(graph, inputs) if is_ours else original(self, graph, inputs, **keywords)


def register() -> None:
    wrap(torch._TorchCompileInductorWrapper, "__call__", _in_place_of_inductor)
    when_imported(
        "torch._dynamo.backends.registry",
        lambda registry: registry.register_backend(backend, name="anygpu"),
    )
