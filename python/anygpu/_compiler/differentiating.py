"""A forward and a backward graph as one step of autograd.

AOTAutograd's own wrappers serve many more cases, and take longer than a small model's replays.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.fx import GraphModule

from anygpu import _native
from anygpu._compiler import backups, inspection, layouts, recomputing, rewriting, saving, seeds
from anygpu._compiler.lineage import Lineage
from anygpu._compiler.outputs import give_nodes
from anygpu._compiler.replaying import Replayed


def _replayed(graph: GraphModule, generators: list[torch.Generator]) -> Replayed:
    rewriting.prepare_pass(graph, generators)

    def run(arguments: list[Any]) -> Any:
        with torch._C._DisableAutocast():  # the graph already has its casts
            return graph.forward(arguments)

    return Replayed(graph, run)


class Differentiated:
    """`forward` gives the graph's outputs and then what is saved. `backward` takes the saved
    numbers, the saved tensors and the outputs' gradients, and gives those of the inputs."""

    def __init__(self, graph: GraphModule, forward: GraphModule, backward: GraphModule) -> None:
        self.differentiable = list(map(inspection.requires_gradient, inspection.outputs_of(graph)))
        pairs = zip(inspection.inputs_of(graph), inspection.outputs_of(backward), strict=True)
        self.unused = [
            place
            for place, (given, gradient) in enumerate(pairs)
            if gradient is None and inspection.requires_gradient(given)
        ]
        self.returned = inspection.returned_inputs(graph)
        lineage = Lineage(forward, self.differentiable)
        self.has_several_outputs = sum(self.differentiable) > 1
        layouts.put_channels_last(forward, backward, len(self.differentiable))
        rewriting.update_statistics_in_place(forward)
        saving.clone_written_inputs(forward, len(self.differentiable))
        self.changeable = saving.changeable_places(forward, len(self.differentiable))
        self.original = recomputing.Original(graph, forward, lineage)
        self.forward, self.whole_backward = _replayed(forward, self.original.generators), backward
        self.backwards: dict[tuple[bool, ...], Replayed] = {}

    def __call__(self, *given: Any) -> Any:
        if self.must_run_eagerly(given):
            return self.original.graph.forward(*given)
        arguments = list(given)
        for place in self.unused:  # or a backward pass would run through their history too
            arguments[place] = arguments[place].detach()
        call = recomputing.Call(self.original, arguments)
        outputs = list(CompiledFunction.apply(self, call, *arguments))
        if self.has_several_outputs:
            give_nodes(outputs, call)
        call.watch(outputs)
        for place, source in self.returned.items():
            outputs[place] = given[source]
        return outputs

    def must_run_eagerly(self, arguments: Sequence[Any]) -> bool:
        if forward_ad._current_level >= 0 or self.writes_shared_memory(arguments):
            return True
        # Under a checkpoint, a call must save what it did the first time, and only one node may
        # ask for that.
        if backups.has_saving_hooks():
            return self.has_several_outputs
        return self.original.was_needed or (
            self.has_several_outputs and self.original.lineage.has_separate_histories(arguments)
        )

    def writes_shared_memory(self, arguments: Sequence[Any]) -> bool:
        """The traced graph takes a written input to have its memory to itself."""
        if not self.original.written:
            return False
        storages = [torch._C._storage_id(x) if isinstance(x, Tensor) else None for x in arguments]
        written = {storages[place] for place in self.original.written}
        return sum(storage in written for storage in storages) > len(written)

    def backward_for(self, are_present: tuple[bool, ...]) -> Replayed:
        if are_present not in self.backwards:
            graph = seeds.without_absent(self.whole_backward, are_present)
            self.backwards[are_present] = _replayed(graph, self.original.generators)
        return self.backwards[are_present]


class CompiledFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: Differentiated, call: recomputing.Call, *arguments: Any) -> Any:
        # Autograd forbids writing to a view that a function returns, and would keep its base.
        values = [
            x.detach() if isinstance(x, Tensor) and x._is_view() else x
            for x in step.forward(list(arguments))
        ]
        outputs, saved = values[: len(step.differentiable)], values[len(step.differentiable) :]
        ctx.step, ctx.call = step, call
        ctx.forms = [(x.shape, x.dtype, x.device) for x in compress(outputs, step.differentiable)]
        ctx.numbers = [x for x in saved if not isinstance(x, Tensor)]
        ctx.tensor_count = len(saved) - len(ctx.numbers)
        call.backups = backups.set_aside(saved, step.changeable)
        ctx.save_for_backward(*saved[: ctx.tensor_count], *call.lend())
        pairs = zip(outputs, step.differentiable, strict=True)
        ctx.mark_non_differentiable(*[x for x, has in pairs if not has and isinstance(x, Tensor)])
        ctx.set_materialize_grads(False)
        return tuple(outputs)

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *gradients: Any) -> Any:
        step, call = ctx.step, recomputing.take_call(ctx)
        try:
            saved = ctx.saved_tensors
        except RuntimeError:  # another output's pass has freed them, or the script has written one
            if not call or call.lent:
                raise
            return _recomputed(ctx, call, gradients, ())
        ctx.maybe_clear_saved_tensors()
        if torch.is_grad_enabled() or call.is_cut():
            return _recomputed(ctx, call, gradients, saved[ctx.tensor_count :])
        given = list(compress(gradients, step.differentiable))
        saved = backups.put_back(saved[: ctx.tensor_count], call.backups)
        arguments = [*ctx.numbers, *saved, *map(_seed, given, ctx.forms)]
        del call, saved  # so that each tensor is freed after its last use
        backward = step.backward_for(tuple(gradient is not None for gradient in given))
        # What the pass recomputes must not fuse with the forward pass, and be stored.
        _native.flush(backward.index)
        return None, None, *backward(arguments)


def _recomputed(
    ctx: Any, call: recomputing.Call, gradients: Sequence[Any], lent: Sequence[Tensor]
) -> tuple[Tensor | None, ...]:
    given = {place: seed for place, seed in enumerate(gradients) if seed is not None}
    wanted = [place for place, wants in enumerate(ctx.needs_input_grad[2:]) if wants]
    found = dict(zip(wanted, call.gradients(given, inputs=wanted, lent=lent), strict=True))
    return None, None, *map(found.get, range(len(call.arguments)))


def _seed(gradient: Tensor | None, form: tuple[torch.Size, torch.dtype, torch.device]) -> Tensor:
    shape, dtype, device = form
    return (
        torch.zeros((), dtype=dtype, device=device).expand(shape) if gradient is None else gradient
    )
