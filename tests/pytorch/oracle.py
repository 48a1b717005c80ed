"""Runs a function on the CPU and on the device, and compares everything that it gives."""

import torch
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = "anygpu"
# Sums of a few hundred float32 terms, in another order than the CPU's.
SUMS = {"rtol": 1e-4, "atol": 1e-4}


def values(*shape, dtype=torch.float32):
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=torch.float64).to(dtype)
    return torch.randint(0 if dtype == torch.uint8 else -9, 10, shape, dtype=dtype)


def copy_to(tensor, device):
    """Copy the whole storage, so that strides and the offset survive."""
    storage = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
    copy = storage.to(device, copy=True)
    copy = copy.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    copy = copy.conj() if tensor.is_conj() else copy
    return torch._neg_view(copy) if tensor.is_neg() else copy


def run(function, arguments, device, gradients):
    def move(argument):
        if not isinstance(argument, torch.Tensor):
            return argument
        copy = copy_to(argument, device)
        return copy.requires_grad_(gradients and copy.is_floating_point())

    moved = tree_map(move, arguments)
    results = tree_leaves(function(*moved))
    assert all(result.device.type == device for result in results)
    leaves = [leaf for leaf in tree_leaves(moved) if getattr(leaf, "requires_grad", False)]
    for result in [result for result in results if result.requires_grad]:
        seed = torch.linspace(-1, 2, result.numel()).view(result.shape).to(device, result.dtype)
        found = torch.autograd.grad(result, leaves, seed, retain_graph=True, allow_unused=True)
        results += [gradient for gradient in found if gradient is not None]
    return [result.detach().cpu() for result in results]


def agrees(function, *arguments, gradients=False, **tolerances):
    """Without `tolerances`, torch.testing's own for each dtype apply."""
    expected = run(function, arguments, "cpu", gradients)
    actual = run(function, arguments, DEVICE, gradients)
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)


def kernels_of(work):
    """Count the kernels that `work` runs. Its result stays alive, so it is stored."""
    before = torch.anygpu.stats()["kernels"]
    result = work()
    count = torch.anygpu.stats()["kernels"] - before
    del result
    return count
