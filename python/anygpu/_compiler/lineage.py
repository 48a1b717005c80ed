"""What each output of a forward graph is computed from."""

import itertools
from collections.abc import Sequence
from typing import Any

from torch.fx import GraphModule, Node

from anygpu._compiler.inspection import inputs_of, outputs_of


def _united(places: dict[Node, set[int]], node: Node) -> set[int]:
    return set().union(*(places[operand] for operand in node.all_input_nodes))


class Lineage:
    """For the place of each differentiable output, in the order in which they are computed,
    `inputs` has every input behind it, and `sources` the nearest other outputs."""

    def __init__(self, forward: GraphModule, differentiable: Sequence[bool]) -> None:
        self.inputs: dict[int, set[int]] = {}
        self.sources: dict[int, list[int]] = {}
        outputs = list(itertools.compress(enumerate(outputs_of(forward)), differentiable))
        inputs = {node: {place} for place, node in enumerate(inputs_of(forward))}
        sources: dict[Node, set[int]] = {}
        for node in forward.graph.nodes:
            inputs.setdefault(node, _united(inputs, node))
            sources[node] = _united(sources, node)
            for place in (place for place, output in outputs if output is node):
                self.inputs[place], self.sources[place] = inputs[node], sorted(sources[node])
                sources[node] = {place}
        self.all_sources = set().union(*self.sources.values())

    def has_separate_histories(self, arguments: Sequence[Any]) -> bool:
        """One step of autograd would lead one output's backward pass into the other's history."""
        computed = {place for place, x in enumerate(arguments) if getattr(x, "grad_fn", None)}
        histories = [inputs & computed for inputs in self.inputs.values()]
        return any((a or b) and not a & b for a, b in itertools.combinations(histories, 2))
