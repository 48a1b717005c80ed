"""What a compiled forward pass saves for the backward one: PyTorch's min-cut, with some help."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils.checkpoint import CheckpointPolicy

from anygpu._compiler import inspection

aten = torch.ops.aten


@functools.cache
def decompositions() -> dict[Any, Any]:
    """Min-cut cannot see into these, and would save their operands or their results."""
    maps = [aten.detach, aten.tanh_backward, aten.sigmoid_backward, aten.silu, aten.silu_backward]
    return get_decompositions([*maps, aten._log_softmax])


def _loss_of_picked(shifted: Tensor, log_total: Tensor, target: Tensor, *options: Any) -> Any:
    """A gather would have the scores stored in float32. A masked sum shares the total's pass."""
    classes = torch.arange(shifted.size(1), dtype=torch.int32, device=target.device)
    chosen = classes == target[:, None].int()
    picked = torch.where(chosen, shifted, torch.tensor(0)).sum(1, keepdim=True) - log_total
    return aten.nll_loss_forward.default(picked.expand_as(shifted), target, *options)


def _is_matrix_less_column(node: Node) -> bool:
    if node.target is not aten.sub.Tensor or node.kwargs or len(node.all_input_nodes) != 2:
        return False
    matrix, column = (operand.meta["val"] for operand in node.all_input_nodes)
    return (
        all(isinstance(x, Tensor) and x.dim() == 2 for x in (matrix, column))
        and matrix.dtype == column.dtype
        and statically_known_true(sym_eq(column.shape, (matrix.size(0), 1)))
    )


def _cross_entropies(graph: GraphModule) -> list[Node]:
    """Return the losses of a matrix's log_softmax, which by now ends in a subtraction."""
    losses = graph.graph.find_nodes(op="call_function", target=aten.nll_loss_forward.default)
    return [loss for loss in losses if _is_matrix_less_column(loss.all_input_nodes[0])]


def _mark_changeable_inputs(joint: GraphModule) -> None:
    """A script may change an input before the backward pass, if eager code does not save it."""
    readers = (
        node
        for node in joint.graph.nodes
        if inspection.is_backward(node) or inspection.is_checkpointed(node)
    )
    saved = inspection.storages_of(x for node in readers for x in node.all_input_nodes)
    for node in inspection.inputs_of(joint):
        node.meta["may_change"] = not saved & inspection.storages_of([node])


def clone_written_inputs(forward: GraphModule, output_count: int) -> None:
    """What is saved must not be an input that the graph ends by writing."""
    graph, outputs = forward.graph, inspection.outputs_of(forward)
    copies = graph.find_nodes(op="call_function", target=aten.copy_.default)
    written = inspection.storages_of(copy.args[0] for copy in copies)
    with graph.inserting_before(min(copies, default=graph.output_node())):
        for place, saved in enumerate(outputs[output_count:], output_count):
            if written & inspection.storages_of([saved]):
                outputs[place] = graph.call_function(aten.clone.default, (saved,))
    graph.output_node().args = (tuple(outputs),)


def changeable_places(forward: GraphModule, output_count: int) -> list[int]:
    """Return the places, among what is saved, of the inputs that a script may change."""
    marked = (node for node in inspection.inputs_of(forward) if node.meta["may_change"])
    changeable, saved = (
        inspection.storages_of(marked),
        inspection.outputs_of(forward)[output_count:],
    )
    return [place for place, x in enumerate(saved) if changeable & inspection.storages_of([x])]


def partition(joint: GraphModule, *arguments: Any, **keywords: Any) -> Any:
    """A cross entropy keeps its scores, which autocast makes smaller than their logarithms."""
    _mark_changeable_inputs(joint)
    for loss in _cross_entropies(joint):
        marks = {"recompute": CheckpointPolicy.MUST_RECOMPUTE, "ac_graph_id": 0}  # a checkpoint's
        loss.all_input_nodes[0].meta.update(marks)
    forward, backward = min_cut_rematerialization_partition(joint, *arguments, **keywords)
    for loss in _cross_entropies(forward):
        logarithms = loss.all_input_nodes[0]
        loss.target, loss.args = _loss_of_picked, (*logarithms.args, *loss.args[1:])
        if not logarithms.users:
            forward.graph.erase_node(logarithms)
    return forward, backward
