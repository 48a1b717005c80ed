"""Second derivatives, which a compiled backward pass lacks. The call is made again, eagerly."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.nn import Parameter

from anygpu._compiler import inspection, rewriting
from anygpu._identity import OWN_NAME


class _Alias(torch.autograd.Function):
    """Unlike a view, it does not keep its base."""

    @staticmethod
    def forward(_: object, tensor: Tensor) -> Tensor:
        return tensor.detach()

    @staticmethod
    def backward(_: object, *gradients: Tensor) -> Tensor:
        return gradients[0]


def _kept(value: Any) -> Any:
    """After `x += f(x)`, a node that kept `x` itself would be in a cycle that is never freed."""
    if not isinstance(value, Tensor):
        return value
    if not value.requires_grad:
        return value.detach()
    return value if value.is_leaf else _Alias.apply(value)


def has_saving_hooks() -> bool:
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


class Original:
    """Dynamo's graph, which still has the script's own `detach` and custom gradients."""

    def __init__(
        self, graph: GraphModule, generators: list[torch.Generator], written: list[int]
    ) -> None:
        self.graph = graph
        self.generators = generators
        self.written = written
        self.autocasts = [
            (name, torch.get_autocast_dtype(name), torch.is_autocast_enabled(name))
            for name in ("cpu", OWN_NAME)
        ]


class Call:
    """What it takes to make one call again. It is made before that call."""

    def __init__(self, original: Original, arguments: Sequence[Any]) -> None:
        self.original = original
        self.states = [generator.get_state() for generator in original.generators]
        self.arguments = list(map(_kept, arguments))
        for place in original.written:
            self.arguments[place] = arguments[place].clone()
        self.lent: dict[int, Tensor | None] = {}
        if has_saving_hooks():
            for place, value in enumerate(self.arguments):
                if isinstance(value, Tensor) and not isinstance(arguments[place], Parameter):
                    self.lent[place], self.arguments[place] = value, None
        self.versions = inspection.versions_of(self.arguments)

    def lend(self) -> list[Tensor | None]:
        """Give up the arguments that autograd should save, as a checkpoint or an offload needs."""
        tensors, self.lent = list(self.lent.values()), dict.fromkeys(self.lent)
        return tensors

    @contextlib.contextmanager
    def as_it_was(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(rewriting.drawing_from(self.original.generators, self.states))
            for autocast in self.original.autocasts:
                stack.enter_context(torch.autocast(*autocast, cache_enabled=False))
            yield

    def gradients(
        self, lent: Sequence[Tensor], seeds: Sequence[Any], wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        if inspection.versions_of(self.arguments) != self.versions:
            raise RuntimeError(
                "anygpu: a compiled function's second derivative needs its inputs, and one of them "
                "has been modified by an inplace operation; pass it a clone"
            )
        # Clones keep a write from happening twice, and a gradient from going past its input.
        arguments = dict(enumerate(self.arguments)) | dict(zip(self.lent, lent, strict=True))
        clones = [x.clone() if isinstance(x, Tensor) else x for x in arguments.values()]
        with self.as_it_was():
            outputs = self.original.graph.forward(*clones)
        places = [
            i for i, seed in enumerate(seeds) if seed is not None and outputs[i].requires_grad
        ]
        found = torch.autograd.grad(
            [outputs[place] for place in places],
            list(itertools.compress(clones, wanted)),
            [seeds[place] for place in places],
            create_graph=True,
            allow_unused=True,
        )
        gradients = iter(found)
        return [next(gradients) if wants else None for wants in wanted]
