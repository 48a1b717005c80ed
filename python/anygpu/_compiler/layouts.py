"""Keeps the images between convolutions with their channels last, as matrix units read them.

Eager code cannot, since a script sees each tensor's strides. Of a graph it sees only the outputs.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import is_contiguous_or_false
from torch.fx import GraphModule, Node

from anygpu import _native
from anygpu._compiler.inspection import (
    inputs_of,
    outputs_of,
    storages_of,
    tensors_among,
    tensors_of,
)
from anygpu._identity import is_ours

aten = torch.ops.aten
FEWEST_CHANNELS = 8  # a stem's input is copied anyway, and the pool after it is faster on planes


def _suits(convolution: Node) -> bool:
    images, groups = convolution.meta["val"], convolution.args[-1]
    return is_ours(images) and images.dim() == 4 and groups == 1 and _native.has_units_for(images)


def _channels_last(images: Tensor) -> Tensor:
    is_wide = images.size(1) >= FEWEST_CHANNELS
    return images.contiguous(memory_format=torch.channels_last) if is_wide else images


def _contiguous(values: Tensor) -> Tensor:
    return values.contiguous()


def _passed_through(function: Callable[[Tensor], Tensor], value: Any, user: Node) -> Node:
    with user.graph.inserting_before(user):
        result = user.graph.call_function(function, (value,))
    result.meta = dict(value.meta)
    return result


def _convert_images(graph: GraphModule, convolution: Any, *, argument: int) -> None:
    for node in graph.graph.find_nodes(op="call_function", target=convolution):
        node.update_arg(argument, _passed_through(_channels_last, node.args[argument], node))


def _restore_outputs(graph: GraphModule, count: int | None = None) -> None:
    end, outputs = graph.graph.output_node(), outputs_of(graph)
    for place, output in enumerate(outputs[:count]):
        if any(map(is_contiguous_or_false, tensors_of(output))):
            outputs[place] = _passed_through(_contiguous, output, end)
    end.args = (tuple(outputs),)


def put_channels_last(forward: GraphModule, backward: GraphModule, output_count: int) -> None:
    """A graph is left alone if it has another layout, or a copy could not restore its outputs."""
    convolutions = forward.graph.find_nodes(op="call_function", target=aten.convolution.default)
    outputs = list(filter(tensors_of, outputs_of(forward)[:output_count]))
    visible = tensors_among(inputs_of(forward) + outputs)
    if (
        convolutions
        and all(map(_suits, convolutions))
        and all(map(is_contiguous_or_false, visible))
        and len(storages_of(outputs)) == len(outputs)
    ):
        _convert_images(forward, aten.convolution.default, argument=0)
        _convert_images(backward, aten.convolution_backward.default, argument=1)
        _restore_outputs(forward, output_count)
        _restore_outputs(backward)
