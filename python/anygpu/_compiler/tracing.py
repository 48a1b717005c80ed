"""From Dynamo's graph to the graphs that are recorded.

One that needs no gradient is recorded as it is. Otherwise AOTAutograd makes a forward and a
backward graph. Little is decomposed, since the engine fuses the operators itself.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import RestartAnalysis
from torch._functorch import config
from torch.fx import GraphModule
from torch.fx.graph import _BoxedCodeGen

from anygpu import _native
from anygpu._compiler import inspection, saving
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


def _partition(joint: GraphModule, *arguments: Any, **keywords: Any) -> Any:
    """Tracing guesses at strides, so nothing in the graphs may rely on them."""
    if any("as_strided" in str(node.target) for node in inspection.nodes_of(joint)):
        raise NotImplementedError("it relies on strides")
    return saving.partition(joint, *arguments, **keywords)


def _compile_pass(
    graph: GraphModule, _: object, is_backward: bool = False
) -> Callable[[list[Any]], Any]:
    for node in graph.graph.nodes:
        if node.target in (aten.view.default, aten._unsafe_view.default):
            node.target = aten.reshape.default
    graph.graph.set_codegen(_BoxedCodeGen())
    graph.recompile()
    replayed = Replayed(graph, lambda arguments: graph.forward(arguments))

    def run(arguments: list[Any]) -> Any:
        if is_backward:  # what it recomputes must not fuse with the forward pass, and be stored
            _native.flush(replayed.index)
        return replayed(arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def compiled(graph: GraphModule, inputs: list[Any]) -> Callable[..., Any]:
    if not inspection.our_devices(graph):
        return graph.forward
    if not inspection.needs_gradients(graph):
        replayed = Replayed(graph, lambda arguments: graph.forward(*arguments))
        return lambda *arguments: replayed(list(arguments))
    _teach_shapes()
    compile_both = aot_autograd(
        fw_compiler=_compile_pass,
        bw_compiler=functools.partial(_compile_pass, is_backward=True),
        partition_fn=_partition,
        decompositions=saving.decompositions(),
        keep_inference_input_mutations=True,
    )
    try:
        # A saved tensor is never overwritten, so a graph may be retained.
        with _native.fusing_traced_attention(), config.patch(donated_buffer=False):
            return compile_both(graph, inputs)
    except RestartAnalysis:
        raise
    except Exception as error:
        _log.info("a graph runs eagerly, since it could not be differentiated: %s", error)
        return graph.forward
