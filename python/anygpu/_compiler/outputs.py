"""A node of autograd for each of a graph's outputs, where it has several.

As in eager code, an output then has a gradient with respect to another, and its own backward pass.
While the script asks for neither, the nodes only hand their gradients to the compiled step.
"""

from typing import Any

import torch
from torch import Tensor

from anygpu._compiler import recomputing


class _Watch:
    """Tells whether the script looks at the gradient of an output that another is computed from."""

    def __init__(self) -> None:
        self.task, self.verdict = -1, False

    def is_looking(self, call: recomputing.Call) -> bool:
        """One verdict holds for a whole backward pass, even if a hook removes itself."""
        if self.task != (task := torch._C._current_graph_task_id()):
            names_its_inputs = not torch.autograd._is_checkpoint_valid()
            sources = (call.outputs[place] for place in call.original.lineage.all_sources)
            self.task = task
            self.verdict = names_its_inputs or any(source.is_looked_at() for source in sources)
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
        if not (call and ctx.sources and ctx.watch.is_looking(call)):
            return None, *gradients, *[None] * len(ctx.sources)
        call.cut_task = ctx.watch.task
        seeds = {} if gradients[0] is None else {ctx.place: gradients[0]}
        return None, *gradients, *call.gradients(seeds, outputs=ctx.sources)


def give_nodes(outputs: list[Any], call: recomputing.Call) -> None:
    watch = _Watch()
    for place, sources in call.original.lineage.sources.items():
        state = call, watch, place, sources
        outputs[place] = _Output.apply(state, outputs[place], *(outputs[i] for i in sources))
