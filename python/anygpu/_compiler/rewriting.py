"""Changes to traced graphs, so that they can be run as they stand."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.autograd_function import autograd_function_apply
from torch._higher_order_ops.wrap import tag_activation_checkpoint
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.fx import GraphModule, Node
from torch.fx.graph import _BoxedCodeGen
from torch.utils.checkpoint import checkpoint, noop_context_fn

from anygpu._compiler import inspection
from anygpu.module.random import default_generators

aten = torch.ops.aten
Function = Callable[..., Any]
TRAINING_BATCH_NORM = aten._native_batch_norm_legit_functional.default
STATISTICS = 3, 4  # a batch norm's running ones, among its arguments and among its results


def _retarget(graph: GraphModule, targets: dict[Any, Function]) -> None:
    for module in inspection.graphs_within(graph):
        for node in module.graph.nodes:
            node.target = targets.get(node.target, node.target)
        module.recompile()


def _checkpoint(body: GraphModule, *arguments: Any, **_: object) -> Any:
    """Dynamo makes arguments of the buffers that the body writes, which must not be saved."""
    buffers = {
        place: arguments[place]
        for place, node in enumerate(inspection.inputs_of(body))
        if any(x._version and not x.requires_grad for x in inspection.tensors_of(node))
    }

    def run(*given: Any) -> Any:
        return body(*(buffers.get(place, x) for place, x in enumerate(given)))

    others = [None if place in buffers else x for place, x in enumerate(arguments)]
    contexts = body.meta.get("_checkpoint_context_fn", noop_context_fn)
    return checkpoint(run, *others, use_reentrant=False, context_fn=contexts)


def _refuse_second_derivative(*_: object) -> None:
    if torch.is_grad_enabled():
        raise RuntimeError(
            "anygpu: Dynamo traces a hook or a custom autograd.Function without its second "
            "derivative; decorate the function that uses it with torch.compiler.disable"
        )


def prepare_original(graph: GraphModule) -> None:
    """Let autograd run Dynamo's graph, in which a checkpoint only marks its body, and a custom
    backward function has gradients off whatever its source said."""
    for node in inspection.nodes_of(graph):
        if node.target is autograd_function_apply:
            body = node.graph.owning_module.get_submodule(node.args[1].target)
            _retarget(body, {torch._C._set_grad_enabled: _refuse_second_derivative})
    _retarget(graph, {tag_activation_checkpoint: _checkpoint})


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

    def states_now() -> Tensor:
        return torch.cat([generator.get_state() for generator in generators])

    def draw(function: Function, *arguments: Any, **keywords: Any) -> Any:
        """Attention seldom draws. It then saves nothing of the host's, and can be recorded."""
        before, result = states_now(), function(*arguments, **keywords)
        has_drawn = not torch.equal(before, states_now())
        return before if has_drawn else before.new_empty(0, device=generators[-1].device), result

    def draw_again(states: Tensor, function: Function, *arguments: Any, **keywords: Any) -> Any:
        own = states if len(states) else states_now()
        with drawing_from(generators, [state.clone() for state in own.split(lengths)]):
            return function(*arguments, **keywords)

    return {run_and_save_rng_state: draw, run_with_rng_state: draw_again}


def _reinterpreting(view: Function) -> Function:
    def reinterpret(values: Tensor, *arguments: Any) -> Any:
        try:
            return view(values, *arguments)
        except RuntimeError:
            return view(values.clone(memory_format=torch.contiguous_format), *arguments)

    return reinterpret


def prepare_pass(graph: GraphModule, generators: list[torch.Generator]) -> None:
    """A forward or a backward graph. Its views must not rely on the strides that were traced."""
    graph.graph.set_codegen(_BoxedCodeGen())
    views = dict.fromkeys((aten.view.default, aten._unsafe_view.default), aten.reshape.default)
    views |= {op: _reinterpreting(op) for op in (aten.view_as_complex.default, aten.view.dtype)}
    _retarget(graph, views | _redrawing(generators))


def _batch_norm_in_place(*arguments: Any) -> tuple[Tensor, ...]:
    return *aten.native_batch_norm.default(*arguments), *(arguments[i] for i in STATISTICS)


def _copy_back(norm: Node, place: int) -> Node | None:
    """Return the copy of a batch norm's new statistic over its old one, if nothing reads either."""
    old = norm.args[place]
    new = [user for user in norm.users if user.args[1] == place]
    if not isinstance(old, Node) or len(new) != 1:
        return None
    readers = {user for user in (*old.users, *new[0].users) if user is not norm}
    copies = [user for user in readers if user.op != "output" or user in old.users]
    return copies[0] if [copy.target for copy in copies] == [aten.copy_.default] else None


def update_statistics_in_place(forward: GraphModule) -> None:
    """The graph ends by copying over the inputs that it changes. A batch norm needs no copy."""
    for norm in forward.graph.find_nodes(op="call_function", target=TRAINING_BATCH_NORM):
        copies = list(filter(None, (_copy_back(norm, place) for place in STATISTICS)))
        if len(copies) == len(STATISTICS):
            norm.target = _batch_norm_in_place
            for copy in copies:
                forward.graph.erase_node(copy)
