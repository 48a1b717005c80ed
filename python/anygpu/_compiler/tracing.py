"""From Dynamo's graph to the graphs that are recorded.

One that needs no gradient is recorded as it is. Otherwise AOTAutograd makes a forward and a
backward graph. Little is decomposed, since the engine fuses the operators itself.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._dynamo.exc import RestartAnalysis
from torch._functorch.aot_autograd import aot_module_simplified
from torch.fx import GraphModule

from anygpu import _native
from anygpu._compiler import inspection, rewriting, saving
from anygpu._compiler.differentiating import Differentiated
from anygpu._compiler.replaying import Replayed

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


class _Partitioned(Exception):  # noqa: N818
    """Carries the two graphs out of AOTAutograd, whose later stages are not needed."""


def _check_plain(graph: GraphModule, joint: GraphModule, output_count: int) -> None:
    """AOTAutograd adds inputs and outputs for what its wrappers would have to do."""
    outputs = inspection.outputs_of(graph)
    seeds = sum(map(inspection.requires_gradient, outputs))
    expected = len(inspection.inputs_of(graph)) + seeds, len(outputs)
    if (len(inspection.inputs_of(joint)), output_count) != expected:
        raise NotImplementedError("its results share memory, or it has effects on its inputs")
    if any("as_strided" in str(node.target) for node in inspection.nodes_of(joint)):
        raise NotImplementedError("it relies on strides, at which tracing only guesses")


def _trace_passes(graph: GraphModule, inputs: list[Any]) -> tuple[GraphModule, ...]:
    def partition(joint: GraphModule, *arguments: Any, **keywords: Any) -> NoReturn:
        _check_plain(graph, joint, keywords["num_fwd_outputs"])
        raise _Partitioned(*saving.partition(joint, *arguments, **keywords))

    if inspection.changes_grad_mode(graph) or inspection.has_wrappers(graph):
        raise NotImplementedError("it turns gradients on or off, or has a subclass of Tensor")
    _teach_shapes()
    try:
        with _native.fusing_traced_attention():
            aot_module_simplified(
                graph,
                inputs,
                fw_compiler=lambda forward, _: forward,
                partition_fn=partition,
                decompositions=saving.decompositions(),
                keep_inference_input_mutations=True,
            )
    except _Partitioned as partitioned:
        return partitioned.args
    raise NotImplementedError("only views of its inputs need gradients")


def compiled(graph: GraphModule, inputs: list[Any]) -> Callable[..., Any]:
    if not inspection.our_devices(graph):
        return rewriting.for_autograd(graph).forward
    if not inspection.needs_gradients(graph):
        rewriting.for_autograd(graph)
        replayed = Replayed(graph, lambda arguments: graph.forward(*arguments))
        return lambda *arguments: replayed(list(arguments))
    try:
        return Differentiated(graph, *_trace_passes(graph, inputs))
    except RestartAnalysis:
        raise
    except Exception as error:
        _log.info("a graph runs eagerly, since it could not be differentiated: %s", error)
        return rewriting.for_autograd(graph).forward
