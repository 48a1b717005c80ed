"""From Dynamo's graph to the graphs that are recorded.

One that needs no gradient is recorded as it is. Otherwise AOTAutograd makes a forward and a
backward graph. Little is decomposed, since the engine fuses the operators itself.
"""

import functools
import itertools
import logging
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._dynamo.exc import RestartAnalysis
from torch._functorch import config
from torch._functorch.aot_autograd import aot_module_simplified
from torch._inductor import config as inductor_config
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import statically_known_true

from anygpu import _native
from anygpu._compiler import inspection, rewriting, saving
from anygpu._compiler.differentiating import Differentiated
from anygpu._compiler.replaying import Replayed

MOST_WRITTEN_ELEMENTS = 1 << 16

aten = torch.ops.aten
_log = logging.getLogger("anygpu")
_shapes = torch.library.Library("aten", "IMPL", "Meta")


def _attention_gradients(
    gradient: Tensor, query: Tensor, key: Tensor, value: Tensor, *rest: Any, **_: Any
) -> tuple[Tensor | None, ...]:
    operands, wanted = (query, key, value, rest[0]), rest[1]
    return tuple(
        torch.empty_like(x) if wants else None for x, wants in zip(operands, wanted, strict=True)
    )


@functools.cache
def _teach_shapes() -> None:
    """Older releases of PyTorch cannot trace the gradients of fused attention."""
    gradients = aten._scaled_dot_product_fused_attention_overrideable_backward.default
    if gradients not in torch._decomp.meta_table:
        torch._decomp.register_decomposition(gradients, torch._decomp.meta_table)(
            _attention_gradients
        )
        _shapes.impl(gradients, _attention_gradients)


class _Partitioned(Exception):
    """Carries the two graphs out of AOTAutograd, whose later stages are not needed."""


def _refuse_if(condition: object, cause: str) -> None:
    if condition:
        raise NotImplementedError(cause)


def _check_joint(graph: GraphModule, joint: GraphModule, output_count: int) -> None:
    """AOTAutograd adds or drops inputs and outputs where its wrappers would have work to do."""
    inputs, outputs = inspection.inputs_of(graph), inspection.outputs_of(graph)
    seeds = sum(map(inspection.requires_gradient, outputs))
    _refuse_if(output_count != len(outputs), "outputs share memory, or it writes a computed input")
    _refuse_if(len(inspection.inputs_of(joint)) != len(inputs) + seeds, "an output is a view")
    relies_on_strides = any("as_strided" in str(node.target) for node in inspection.nodes_of(joint))
    _refuse_if(relies_on_strides, "it relies on strides, at which tracing only guesses")
    checkpointed = filter(inspection.is_checkpointed, inspection.nodes_of(joint))
    updates_twice = any(node.target is rewriting.TRAINING_BATCH_NORM for node in checkpointed)
    _refuse_if(updates_twice, "a checkpoint has a batch norm, whose statistics it updates twice")


def _check_forward(graph: GraphModule, forward: GraphModule) -> None:
    inputs, outputs = inspection.inputs_of(graph), inspection.outputs_of(graph)
    _refuse_if(len(inspection.inputs_of(forward)) != len(inputs), "it needs further inputs")
    saved = list(inspection.tensors_among(inspection.outputs_of(forward)[len(outputs) :]))
    _refuse_if(not saved, "it saves nothing, so eager code may go back through it many times")
    written = [inputs[place] for place in inspection.written_inputs(forward)]
    returned = inspection.returned_inputs(graph)
    others = [output for place, output in enumerate(outputs) if place not in returned]
    shared = inspection.storages_of(written) & inspection.storages_of(others)
    _refuse_if(shared, "it returns a view of an input that it writes")
    counts = [tensor.numel() for tensor in inspection.tensors_among(written)]
    are_small = all(statically_known_true(count <= MOST_WRITTEN_ELEMENTS) for count in counts)
    _refuse_if(not are_small, "it writes a large input, which each call would have to copy")


def _keeping_unused_draws(keeps: bool) -> Any:
    return inductor_config.patch(fallback_random=keeps)


def _trace_passes(graph: GraphModule, inputs: list[Any]) -> tuple[GraphModule, GraphModule]:
    def partition(joint: GraphModule, *arguments: Any, **keywords: Any) -> NoReturn:
        _check_joint(graph, joint, keywords["num_fwd_outputs"])
        draws = list(itertools.filterfalse(inspection.is_backward, inspection.draws_in(joint)))
        with _keeping_unused_draws(False):  # or both passes would get them
            forward, backward = saving.partition(joint, *arguments, **keywords)
        _refuse_if(len(inspection.draws_in(forward)) < len(draws), "it has an unused random draw")
        raise _Partitioned(forward, backward)

    _refuse_if(inspection.changes_grad_mode(graph), "it turns gradients on or off")
    _refuse_if(inspection.has_wrappers(graph), "it has a subclass of Tensor")
    _teach_shapes()
    try:
        with (
            _native.fusing_traced_attention(),
            _keeping_unused_draws(True),
            # That way to draw numbers again is CUDA's, for which the launcher's device would pass.
            config.patch(graphsafe_rng_functionalization=False),
        ):
            aot_module_simplified(
                graph,
                inputs,
                fw_compiler=lambda forward, _: forward,
                partition_fn=partition,
                decompositions=saving.decompositions(),
                keep_inference_input_mutations=True,
            )
    except _Partitioned as partitioned:
        forward, backward = partitioned.args
        _check_forward(graph, forward)
        return forward, backward
    raise NotImplementedError("only views of its inputs need gradients")


def compiled(graph: GraphModule, inputs: list[Any]) -> Callable[..., Any]:
    is_ours, needs_gradients = inspection.our_devices(graph), inspection.needs_gradients(graph)
    if is_ours and needs_gradients:
        try:
            return Differentiated(graph, *_trace_passes(graph, inputs))
        except RestartAnalysis:
            raise
        except Exception as error:
            _log.info("a graph runs eagerly, since it could not be differentiated: %s", error)
    rewriting.prepare_original(graph)
    if needs_gradients or not is_ours:
        return graph.forward
    replayed = Replayed(graph, lambda arguments: graph.forward(*arguments))
    return lambda *arguments: replayed(list(arguments))
