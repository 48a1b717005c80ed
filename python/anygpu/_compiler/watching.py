"""How a script looks at the gradient of a compiled function's output.

A second derivative goes through a recomputed copy of that output, whose terms belong to it too.
"""

import functools
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge, get_gradient_edge

from anygpu._patching import wrap


def _sum(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    return second if first is None else first if second is None else first + second


def _copies_of(node: Any, place: int) -> list[GradientEdge]:
    return node.metadata.setdefault(("anygpu", place), []) if node else []


def _asking_for_copies_too(original: Callable[..., Any], *given: Any, **named: Any) -> Any:
    inputs: Sequence[Any] = given[4]
    nodes = (x.node if isinstance(x, GradientEdge) else x.grad_fn for x in inputs)
    copies = [list(_copies_of(node, x.output_nr)) for node, x in zip(nodes, inputs, strict=True)]
    if not any(copies):
        return original(*given, **named)
    inputs = *inputs, *(edge for edges in copies for edge in edges)
    if named["accumulate_grad"]:
        return original(*given[:4], inputs, **named)
    found = original(*given[:4], inputs, True, **named)
    terms = iter(found[len(copies) :])
    totals = tuple(
        functools.reduce(_sum, [next(terms) for _ in edges], own)
        for own, edges in zip(found, copies, strict=False)
    )
    if not given[5] and any(total is None for total in totals):
        raise RuntimeError(
            "a differentiated tensor appears to not have been used in the graph; pass "
            "allow_unused=True if that is intended"
        )
    return totals


@functools.cache
def _follow_copies() -> None:
    wrap(torch.autograd, "_engine_run_backward", _asking_for_copies_too)


class Watched:
    """One output. Its node keeps this, so nothing here may keep the output."""

    def __init__(self, tensor: Any) -> None:
        # `register_hook` would make this table later, out of sight. It outlives the tensor.
        tensor._backward_hooks = OrderedDict()
        tensor.grad_fn._register_hook_dict(tensor)
        self.hooks = weakref.ref(tensor._backward_hooks)
        self.tensor, self.node = weakref.ref(tensor), weakref.ref(tensor.grad_fn)
        self.place = tensor.output_nr

    def retaining(self) -> Any:
        """Return the output, if it retains its gradient and is still the function's result."""
        tensor = self.tensor()
        is_retaining = tensor is not None and tensor.retains_grad and tensor.grad_fn is self.node()
        return tensor if is_retaining else None

    def is_looked_at(self) -> bool:
        return bool(self.hooks()) or self.retaining() is not None

    def add_copy(self, copy: Tensor) -> None:
        _follow_copies()
        _copies_of(self.node(), self.place).append(get_gradient_edge(copy))
        copy.register_hook(self.add_term)

    def add_term(self, gradient: Tensor | None) -> None:
        if gradient is None:
            return
        if self.hooks():
            raise RuntimeError(
                "anygpu: a hook on a compiled function's output cannot see a second derivative; "
                "run the function under torch.compiler.disable"
            )
        if (tensor := self.retaining()) is not None:
            tensor.grad = _sum(tensor.grad, gradient.clone())
