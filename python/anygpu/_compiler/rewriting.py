"""Changes to traced graphs, so that they can be run as they stand."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops.wrap import tag_activation_checkpoint
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.fx import GraphModule, Node
from torch.fx.graph import _BoxedCodeGen
from torch.utils.checkpoint import checkpoint, noop_context_fn

from anygpu._compiler import inspection
from anygpu.module.random import default_generators

aten = torch.ops.aten
Function = Callable[..., Any]


def _retarget(graph: GraphModule, targets: dict[Any, Function]) -> GraphModule:
    for module in inspection.graphs_within(graph):
        for node in module.graph.nodes:
            node.target = targets.get(node.target, node.target)
        module.recompile()
    return graph


def _checkpoint(body: GraphModule, *arguments: Any, **_: object) -> Any:
    contexts = body.meta.get("_checkpoint_context_fn", noop_context_fn)
    return checkpoint(body, *arguments, use_reentrant=False, context_fn=contexts)


def for_autograd(graph: GraphModule) -> GraphModule:
    """Dynamo's checkpoint only marks its body for the partitioner."""
    return _retarget(graph, {tag_activation_checkpoint: _checkpoint})


def generators_of(graph: GraphModule) -> list[torch.Generator]:
    ours = [default_generators[index] for index in sorted(inspection.our_devices(graph))]
    return [torch.default_generator, *ours]


@contextlib.contextmanager
def drawing_from(generators: list[torch.Generator], states: Sequence[Tensor]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for generator, state in zip(generators, states, strict=True):
            stack.callback(generator.set_state, generator.get_state())
            generator.set_state(state)
        yield


def _redrawing(generators: list[torch.Generator]) -> dict[Any, Function]:
    """A checkpoint draws its random numbers twice. PyTorch's way knows its devices by name."""
    lengths = [len(generator.get_state()) for generator in generators]

    def draw(function: Function, *arguments: Any, **keywords: Any) -> Any:
        states = torch.cat([generator.get_state() for generator in generators])
        return states, function(*arguments, **keywords)

    def draw_again(states: Tensor, function: Function, *arguments: Any, **keywords: Any) -> Any:
        with drawing_from(generators, [state.clone() for state in states.split(lengths)]):
            return function(*arguments, **keywords)

    return {run_and_save_rng_state: draw, run_with_rng_state: draw_again}


def _batch_norm_in_place(*arguments: Any) -> tuple[Tensor, ...]:
    return *aten.native_batch_norm.default(*arguments), *arguments[3:5]


def _copies_back(norm: Node) -> list[Node]:
    """Return the copies of a batch norm's new statistics over its old ones."""
    results = {user.args[1]: user for user in norm.users if user.target is operator.getitem}
    return [
        copy
        for place in (3, 4)
        if place in results
        for copy in results[place].users
        if copy.target is aten.copy_.default and copy.args[0] is norm.args[place]
        if all(user in (norm, copy) for user in copy.all_input_nodes[0].users)
    ]


def for_replay(graph: GraphModule, generators: list[torch.Generator]) -> GraphModule:
    """A forward or a backward graph. Its views must not rely on the strides that were traced."""
    functional = aten._native_batch_norm_legit_functional.default
    for norm in graph.graph.find_nodes(op="call_function", target=functional):
        if len(copies := _copies_back(norm)) == 2:
            norm.target = _batch_norm_in_place
            for copy in copies:
                copy.replace_all_uses_with(copy.all_input_nodes[0])
                graph.graph.erase_node(copy)
    graph.graph.set_codegen(_BoxedCodeGen())
    views = dict.fromkeys((aten.view.default, aten._unsafe_view.default), aten.reshape.default)
    return _retarget(graph, views | _redrawing(generators))
