"""What can be told of a traced graph without running it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload, OpOverloadPacket
from torch.fx import GraphModule, Node
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves

from anygpu._identity import is_ours

# Other operators may do work on the host, which a replay would leave out.
KNOWN_LIBRARIES = {"aten", "prims", "torchvision", "bitsandbytes", "anygpu"}
# These change what a tensor is, or depend on where in its storage it lies.
BEYOND_VALUES = {
    "as_strided", "as_strided_", "detach_", "requires_grad_", "resize_", "resize_as_", "set_",
    "resize_storage_bytes_", "shallow_copy_data_", "squeeze_", "storage_offset", "swapaxes_",
    "swapdims_", "t_", "transpose_", "unsqueeze_",
}  # fmt: skip


def graphs_within(graph: GraphModule) -> list[GraphModule]:
    return [module for module in graph.modules() if isinstance(module, GraphModule)]


def nodes_of(graph: GraphModule) -> Iterator[Node]:
    return (node for module in graphs_within(graph) for node in module.graph.nodes)


def tensors_of(node: object) -> list[Tensor]:
    """A graph's output may be a constant instead of a node."""
    known = node.meta if isinstance(node, Node) else {}
    values = tree_leaves(known.get("example_value", known.get("val")))
    return [value for value in values if isinstance(value, Tensor)]


def tensors_among(nodes: Iterable[object]) -> Iterator[Tensor]:
    return (tensor for node in nodes for tensor in tensors_of(node))


def our_devices(graph: GraphModule) -> set[int]:
    return {tensor.device.index for tensor in tensors_among(nodes_of(graph)) if is_ours(tensor)}


def versions_of(values: Sequence[Any]) -> list[int]:
    return [x._version if isinstance(x, Tensor) and not x.is_inference() else 0 for x in values]


def inputs_of(graph: GraphModule) -> list[Node]:
    return graph.graph.find_nodes(op="placeholder")


def outputs_of(graph: GraphModule) -> list[Any]:
    return tree_leaves(graph.graph.output_node().args)


def storages_of(nodes: Iterable[object]) -> set[StorageWeakRef]:
    strided = (x for x in tensors_among(nodes) if x.layout == torch.strided)
    return {StorageWeakRef(x.untyped_storage()) for x in strided}


def returned_inputs(graph: GraphModule) -> dict[int, int]:
    """Map the place of each output that is an input itself, as after `self.n += 1`, to its own."""
    places = {id(x): place for place, node in enumerate(inputs_of(graph)) for x in tensors_of(node)}
    return {
        place: places[id(x)]
        for place, node in enumerate(outputs_of(graph))
        for x in tensors_of(node)
        if id(x) in places
    }


def written_inputs(graph: GraphModule) -> list[int]:
    """Return their places. The graph is AOTAutograd's, whose only writes are copies at its end."""
    copies = graph.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
    written = {copy.args[0] for copy in copies}
    return [place for place, node in enumerate(inputs_of(graph)) if node in written]


def requires_gradient(node: object) -> bool:
    return any(tensor.requires_grad for tensor in tensors_of(node))


def needs_gradients(graph: GraphModule) -> bool:
    """Autograd follows an output, or an input whose version shows that the graph writes it."""
    outputs = graph.graph.output_node().all_input_nodes
    return any(node.op != "placeholder" and requires_gradient(node) for node in outputs) or any(
        x.grad_fn and x._version for x in tensors_among(inputs_of(graph))
    )


def changes_grad_mode(graph: GraphModule) -> bool:
    changes = graph.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    return bool(changes) and changes[-1].args[0] != torch.is_grad_enabled()


def has_wrappers(graph: GraphModule) -> bool:
    """Tracing replaces such a subclass by the tensors within it."""
    return any(map(is_traceable_wrapper_subclass, tensors_among(nodes_of(graph))))


def draws_in(graph: GraphModule) -> list[Node]:
    """Return the nodes that may draw random numbers. The graph is one of ATen's operators."""
    return [
        node
        for node in nodes_of(graph)
        for part in (node.target, *node.args[:1])
        if torch.Tag.nondeterministic_seeded in getattr(part, "tags", ())
    ]


def is_backward(node: Node) -> bool:
    """The node is one of a joint graph."""
    return node.meta.get("partitioner_tag") == "is_backward"


def is_checkpointed(node: Node) -> bool:
    return "recompute" in node.meta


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
