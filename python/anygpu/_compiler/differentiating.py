"""A forward and a backward graph as one step of autograd.

AOTAutograd's own wrappers serve many more cases, and take longer than a small model's replays.
"""

from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.fx import GraphModule

from anygpu import _native
from anygpu._compiler import higher_order, inspection, layouts, rewriting
from anygpu._compiler.replaying import Replayed


def _replayed(graph: GraphModule) -> Replayed:
    """The graph already has autocast's casts."""

    def run(arguments: list[Any]) -> Any:
        with torch._C._DisableAutocast():
            return graph.forward(arguments)

    return Replayed(graph, run)


class Differentiated:
    """`forward` gives the graph's outputs and then what is saved. `backward` takes the saved
    numbers, the saved tensors and the outputs' gradients, and gives those of the inputs."""

    def __init__(self, graph: GraphModule, forward: GraphModule, backward: GraphModule) -> None:
        layouts.put_channels_last(forward, backward, len(inspection.outputs_of(graph)))
        generators = rewriting.generators_of(graph) if inspection.draws_numbers(forward) else []
        self.forward = _replayed(rewriting.for_replay(forward, generators))
        self.backward = _replayed(rewriting.for_replay(backward, generators))
        self.original = higher_order.Original(
            rewriting.for_autograd(graph), generators, inspection.written_inputs(forward)
        )
        self.differentiable = list(map(inspection.requires_gradient, inspection.outputs_of(graph)))
        pairs = zip(inspection.inputs_of(graph), inspection.outputs_of(backward), strict=True)
        self.unused = [
            place
            for place, (given, gradient) in enumerate(pairs)
            if gradient is None and inspection.requires_gradient(given)
        ]
        self.needs_higher_order = False

    def __call__(self, *given: Any) -> Any:
        if self.needs_higher_order or forward_ad._current_level >= 0:
            return self.original.graph.forward(*given)
        arguments = list(given)
        for place in self.unused:  # or a backward pass would run through their history too
            arguments[place] = arguments[place].detach()
        return CompiledFunction.apply(self, higher_order.Call(self.original, arguments), *arguments)


class CompiledFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: Differentiated, call: higher_order.Call, *arguments: Any) -> Any:
        ctx.step, ctx.call = step, call
        # Autograd forbids writing to a view that a function returns, and would keep its base.
        values = [
            x.detach() if isinstance(x, Tensor) and x._is_view() else x
            for x in step.forward(list(arguments))
        ]
        outputs, saved = values[: len(step.differentiable)], values[len(step.differentiable) :]
        ctx.numbers = [x for x in saved if not isinstance(x, Tensor)]
        ctx.save_for_backward(*saved[: len(saved) - len(ctx.numbers)])
        pairs = zip(outputs, step.differentiable, strict=True)
        ctx.mark_non_differentiable(*[x for x, has in pairs if not has and isinstance(x, Tensor)])
        return tuple(outputs)

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, *seeds: Any) -> Any:
        step = ctx.step
        arguments = [*ctx.numbers, *ctx.saved_tensors, *compress(seeds, step.differentiable)]
        ctx.maybe_clear_saved_tensors()
        call = ctx.call if torch.is_grad_enabled() else None
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.call = None
        if call:
            step.needs_higher_order = True
            return None, None, *call.gradients(seeds, ctx.needs_input_grad[2:])
        # What the pass recomputes must not fuse with the forward pass, and be stored.
        _native.flush(step.backward.index)
        return None, None, *step.backward(arguments)
