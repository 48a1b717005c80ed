"""What the tests of PyTorch's own databases share."""

import random

import pytest
import torch
from oracle import copy_to
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

QUICK_SHARE = 0.1
# For narrow floats, two units in the last place.
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 1.6e-2, torch.float64: 1e-6}
NARROW = (torch.float16, torch.bfloat16)


def sampled(check, cases):
    """Parameters from (name, values, marks), of which a seeded share is quick."""
    return [
        pytest.param(*values, id=name, marks=[*marks, *slow_unless_drawn(f"{check} {name}")])
        for name, values, marks in cases
    ]


def slow_unless_drawn(seed):
    return [] if random.Random(seed).random() < QUICK_SHARE else [pytest.mark.slow]


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def moved(values, device):
    def move(value):
        if not isinstance(value, torch.Tensor):
            return device if isinstance(value, str) and value == "cpu" else value
        if value.layout != torch.strided:
            return value.detach().to(device).requires_grad_(value.requires_grad)
        return copy_to(value.detach(), device).requires_grad_(value.requires_grad)

    return tree_map(move, values)


def on_host(results):
    return tree_map_only(torch.Tensor, lambda x: x.detach().cpu(), tree_leaves(results))


def gradients_of(results, operands, device):
    inputs, results = (
        [leaf for leaf in tree_leaves(tree) if getattr(leaf, "requires_grad", False)]
        for tree in (operands, results)
    )
    results = [x if x.layout == torch.strided else x.to_dense() for x in results]
    seeds = [torch.linspace(-1, 2, x.numel()).view(x.shape).to(device, x.dtype) for x in results]
    return on_host(torch.autograd.grad(results, inputs, seeds, materialize_grads=True))


def assert_same(actual, expected, dtype=torch.float32):
    tolerance = TOLERANCES.get(dtype, 1e-4)
    for ours, theirs in zip(actual, expected, strict=True):
        exact = torch.is_tensor(theirs) and not (theirs.is_floating_point() or theirs.is_complex())
        allowed = 0 if exact else tolerance
        if getattr(theirs, "dtype", None) in (torch.float32, torch.complex64):
            allowed = max(allowed, 1e-4)
        torch.testing.assert_close(ours, theirs, rtol=allowed, atol=allowed, equal_nan=True)
