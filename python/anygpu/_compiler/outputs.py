"""A node of autograd for each of a graph's outputs, where it has several.

As in eager code, an output then has a gradient with respect to another, and its own backward pass.
While the script asks for neither, the nodes only hand their gradients to the compiled step.
"""

import weakref
from typing import Any

import torch
from torch import Tensor

from anygpu._compiler import recomputing


class _Watch:
    """Tells whether the script looks at the gradient of an output that another is computed from."""

    def __init__(self) -> None:
        self.tensors: list[weakref.ref[Tensor]] = []
        self.hooks: list[weakref.ref[Any]] = []  # these outlive their tensors
        self.task, self.verdict = -1, False

    def add(self, tensor: Tensor) -> None:
        tensor.register_hook(lambda _: None).remove()  # makes its table of hooks
        self.tensors.append(weakref.ref(tensor))
        self.hooks.append(weakref.ref(tensor._backward_hooks))

    def is_looking(self) -> bool:
        """One verdict holds for a whole backward pass, even if a hook removes itself."""
        if self.task != (task := torch._C._current_graph_task_id()):
            names_its_inputs = not torch.autograd._is_checkpoint_valid()
            self.task = task
            self.verdict = (
                names_its_inputs
                or any(hooks() for hooks in self.hooks)
                or any(getattr(tensor(), "retains_grad", False) for tensor in self.tensors)
            )
        return self.verdict


class _Output(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, state: tuple[Any, ...], value: Tensor, *_sources: Tensor) -> Tensor:
        ctx.call, ctx.watch, ctx.place, ctx.sources = state
        ctx.compiled = value.grad_fn
        ctx.set_materialize_grads(False)
        return value.detach()

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *gradients: Any) -> Any:
        call = ctx.compiled.call = recomputing.take_call(ctx) or ctx.compiled.call
        if not (call and ctx.sources and ctx.watch.is_looking()):
            return None, *gradients, *[None] * len(ctx.sources)
        call.cut_task = ctx.watch.task
        seeds = {ctx.place: seed for seed in gradients if seed is not None}
        return None, *gradients, *call.gradients(seeds, outputs=ctx.sources)


def give_nodes(outputs: list[Any], call: recomputing.Call) -> None:
    lineage, watch = call.original.lineage, _Watch()
    for place, sources in lineage.sources.items():
        state = call, watch, place, sources
        outputs[place] = _Output.apply(state, outputs[place], *(outputs[i] for i in sources))
        if place in lineage.all_sources:
            watch.add(outputs[place])
