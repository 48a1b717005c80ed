"""Gradients that a compiled backward pass cannot give, such as differentiable ones. The call is
made again, eagerly."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.nn import Parameter

from anygpu._compiler import inspection, rewriting
from anygpu._compiler.backups import Backup, has_saving_hooks
from anygpu._compiler.lineage import Lineage
from anygpu._compiler.watching import Watched
from anygpu._identity import OWN_NAME

_log = logging.getLogger("anygpu")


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


def _setting_gradient(tensor: Any, gradient: Tensor | None) -> Any:
    place = tensor.output_nr
    return tensor.grad_fn.register_prehook(lambda old: (*old[:place], gradient, *old[place + 1 :]))


class Original:
    """Dynamo's graph, which still has the script's own `detach` and custom gradients."""

    def __init__(self, graph: GraphModule, forward: GraphModule, lineage: Lineage) -> None:
        rewriting.prepare_original(graph)
        self.graph = graph
        self.lineage = lineage
        self.generators = rewriting.generators_of(graph) if inspection.draws_in(forward) else []
        self.written = inspection.written_inputs(forward)
        self.was_needed = False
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
        self.backups: dict[int, Backup] = {}
        self.cut_task: int | None = None
        self.outputs: dict[int, Watched] = {}

    def watch(self, outputs: Sequence[Any]) -> None:
        for place in self.original.lineage.sources:
            if outputs[place].requires_grad:
                self.outputs[place] = Watched(outputs[place])

    def is_cut(self) -> bool:
        """Whether, in this backward pass, gradients go from output to output through autograd."""
        return self.cut_task == torch._C._current_graph_task_id()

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

    def check_unchanged(self, places: set[int]) -> None:
        versions = inspection.versions_of(self.arguments)
        if any(versions[place] != self.versions[place] for place in places):
            raise RuntimeError(
                "anygpu: this backward pass needs a compiled function's inputs, and one of them "
                "has been modified by an inplace operation; pass it a clone"
            )

    def gradients(
        self,
        seeds: dict[int, Tensor],
        inputs: Sequence[int] = (),
        outputs: Sequence[int] = (),
        lent: Sequence[Tensor] = (),
    ) -> Sequence[Tensor | None]:
        """From the gradients of some outputs, find those at the given places."""
        original = self.original
        if not seeds:
            return [None] * (len(inputs) + len(outputs))
        _log.info("a graph runs eagerly, since its backward pass needs autograd's own")
        original.was_needed = True
        self.check_unchanged(set().union(*(original.lineage.inputs[place] for place in seeds)))
        arguments = dict(enumerate(self.arguments)) | dict(zip(self.lent, lent, strict=True))
        with torch.enable_grad(), self.as_it_was():
            # Clones keep a write from happening twice, and a gradient from going past its input.
            clones = [x.clone() if isinstance(x, Tensor) else x for x in arguments.values()]
            results = original.graph.forward(*clones)
        seeds = {place: seed for place, seed in seeds.items() if results[place].requires_grad}
        with contextlib.ExitStack() as stack:
            for place in original.lineage.all_sources if self.is_cut() else ():
                stack.enter_context(_setting_gradient(results[place], seeds.get(place)))
            gradients = torch.autograd.grad(
                [results[place] for place in seeds],
                [clones[place] for place in inputs] + [results[place] for place in outputs],
                list(seeds.values()),
                create_graph=torch.is_grad_enabled(),
                allow_unused=True,
            )
        for place, output in self.outputs.items():
            if torch.is_grad_enabled() and results[place].requires_grad:
                output.add_copy(results[place])
        return gradients


def take_call(node: Any) -> Any:
    """A node keeps its call for as long as autograd would keep what it has saved."""
    call = node.call
    if not torch._C._autograd._get_current_graph_task_keep_graph():
        node.call = None
    return call
