"""What can be told of a traced graph without running it."""

from collections.abc import Iterator
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from anygpu._identity import is_ours

# Other operators may do work on the host, which a replay would leave out.
KNOWN_LIBRARIES = {"aten", "prims", "torchvision", "bitsandbytes", "anygpu"}
# These change what a tensor is, or depend on where in its storage it lies.
BEYOND_VALUES = {
    "as_strided", "as_strided_", "detach_", "requires_grad_", "resize_", "resize_as_", "set_",
    "resize_storage_bytes_", "squeeze_", "storage_offset", "swapaxes_", "swapdims_", "t_",
    "transpose_", "unsqueeze_",
}  # fmt: skip


def nodes_of(graph: GraphModule) -> Iterator[Node]:
    for module in graph.modules():
        if isinstance(module, GraphModule):
            yield from module.graph.nodes


def tensors_of(node: Node) -> list[torch.Tensor]:
    values = tree_leaves(node.meta.get("example_value", node.meta.get("val")))
    return [value for value in values if isinstance(value, torch.Tensor)]


def our_devices(graph: GraphModule) -> set[int]:
    tensors = (tensor for node in nodes_of(graph) for tensor in tensors_of(node))
    return {tensor.device.index for tensor in tensors if is_ours(tensor)}


def needs_gradients(graph: GraphModule) -> bool:
    """Autograd follows an output, or an input that the graph has written."""
    outputs = [
        node for node in graph.graph.output_node().all_input_nodes if node.op != "placeholder"
    ]
    inputs = graph.graph.find_nodes(op="placeholder")
    return any(tensor.requires_grad for node in outputs for tensor in tensors_of(node)) or any(
        tensor.grad_fn and tensor._version for node in inputs for tensor in tensors_of(node)
    )


def _has_unknown_effects(target: Any) -> bool:
    if str(getattr(target, "__name__", target)).partition(".")[0] in BEYOND_VALUES:
        return True
    if not isinstance(target, OpOverload | OpOverloadPacket):
        return False
    library, _, name = str(target).partition(".")
    return library not in KNOWN_LIBRARIES or name.startswith("_print")


def may_be_recorded(graph: GraphModule) -> bool:
    """It is on one device, and has no weights of its own, which could be swapped unseen."""
    return (
        len(our_devices(graph)) == 1
        and not any(True for _ in graph.parameters())
        and not any(
            _has_unknown_effects(part) or node.op == "call_module"
            for node in nodes_of(graph)
            if node.op.startswith("call")
            for part in (node.target, *node.args[:1])
        )
    )
