"""The backward graph for a loss that uses only some of the outputs.

Zeros in place of the others' gradients would be wasted work, would turn an infinity into a NaN,
and would give weights a gradient where eager code gives them none.
"""

import copy
import re
from collections.abc import Sequence

import torch
from torch.fx import GraphModule, Node

from anygpu._compiler.inspection import inputs_of, outputs_of, tensors_of

READS_ONLY_A_SHAPE = re.compile(r"\.(new_|sym_)|_like\.")


def _zeros_of(graph: GraphModule, absent: set[Node], present: set[Node]) -> set[Node]:
    """The pass is linear in its seeds, so whatever depends on absent ones alone is zero."""
    zeros, seeded = set(absent), set(present)
    for node in graph.graph.nodes:
        if node.op != "call_function" or READS_ONLY_A_SHAPE.search(str(node.target)):
            continue
        if seeded.intersection(node.all_input_nodes):
            seeded.add(node)
        elif zeros.intersection(node.all_input_nodes):
            zeros.add(node)
    return zeros


def _form_of(node: object) -> list[tuple[str, torch.dtype]]:
    """Symbolic sizes are compared as text, which adds no guard."""
    return [(str(x.shape), x.dtype) for x in tensors_of(node)]


def without_absent(backward: GraphModule, are_present: Sequence[bool]) -> GraphModule:
    """The seeds are the last inputs. The absent ones stay, and are to be given as zeros."""
    graph = GraphModule(backward, copy.deepcopy(backward.graph))
    seeds = inputs_of(graph)[-len(are_present) :]
    present = {seed for seed, is_present in zip(seeds, are_present, strict=True) if is_present}
    zeros = _zeros_of(graph, set(seeds) - present, present)
    for total in graph.graph.find_nodes(op="call_function", target=torch.ops.aten.add.Tensor):
        terms = [term for term in total.args if term not in zeros]
        if len(terms) == 1 and not total.kwargs and _form_of(terms[0]) == _form_of(total):
            total.replace_all_uses_with(terms[0])
    graph.graph.output_node().args = (tuple(None if x in zeros else x for x in outputs_of(graph)),)
    graph.graph.eliminate_dead_code()
    return graph
