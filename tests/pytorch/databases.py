"""What the tests of PyTorch's own databases share."""

import collections
import random

import pytest
import torch
from oracle import DEVICE, copy_to
from seed import SEED
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_map_only, tree_unflatten

QUICK_SHARE = 0.1
# For narrow floats, two units in the last place.
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 1.6e-2, torch.float64: 1e-6}
NARROW = (torch.float16, torch.bfloat16)
JOINABLE = (torch.float32, torch.float64, torch.int32, torch.int64, torch.bool, *NARROW)


def sampled(check, cases):
    """Parameters from (name, values, marks), of which a seeded share is quick."""
    return [
        pytest.param(*values, id=name, marks=[*marks, *slow_unless_drawn(f"{check} {name}")])
        for name, values, marks in cases
    ]


def slow_unless_drawn(case):
    return [] if random.Random(f"{SEED} {case}").random() < QUICK_SHARE else [pytest.mark.slow]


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
    """The same tree on the CPU. A GPU that processes share takes a millisecond for each read, so
    tensors of one dtype travel together."""
    torch.anygpu.synchronize()
    leaves, structure = tree_flatten(tree_map_only(torch.Tensor, torch.Tensor.detach, results))
    places_by_dtype = collections.defaultdict(list)
    for place, leaf in enumerate(leaves):
        if torch.is_tensor(leaf):
            if (
                leaf.device.type == DEVICE
                and leaf.layout == torch.strided
                and leaf.dtype in JOINABLE
            ):
                places_by_dtype[leaf.dtype].append(place)
            else:
                leaves[place] = leaf.cpu()
    for places in places_by_dtype.values():
        flat = [leaves[place].reshape(-1) for place in places]
        parts = torch.cat(flat).cpu().split([len(part) for part in flat])
        for place, part in zip(places, parts, strict=True):
            leaves[place] = part.view(leaves[place].shape)
    return tree_unflatten(leaves, structure)


def gradients_of(results, operands):
    inputs, results = (
        [leaf for leaf in tree_leaves(tree) if getattr(leaf, "requires_grad", False)]
        for tree in (operands, results)
    )
    results = [x if x.layout == torch.strided else x.to_dense() for x in results]
    seeds = [torch.linspace(-1, 2, x.numel()).view(x.shape).to(x.device, x.dtype) for x in results]
    return list(torch.autograd.grad(results, inputs, seeds, materialize_grads=True))


def assert_same(actual, expected, dtype=torch.float32):
    tolerance = TOLERANCES.get(dtype, 1e-4)
    for ours, theirs in zip(actual, expected, strict=True):
        exact = torch.is_tensor(theirs) and not (theirs.is_floating_point() or theirs.is_complex())
        allowed = 0 if exact else tolerance
        if getattr(theirs, "dtype", None) in (torch.float32, torch.complex64):
            allowed = max(allowed, 1e-4)
        torch.testing.assert_close(ours, theirs, rtol=allowed, atol=allowed, equal_nan=True)
