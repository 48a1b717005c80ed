"""LSTM and GRU, whose layers are each one operator."""

import copy

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

DEVICE = "anygpu"
each_kind = pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])


def results_of(network, device, dtype, orders=1):
    torch.manual_seed(1)
    network = copy.deepcopy(network).to(device, dtype)
    inputs = torch.randn(5, 5, 3).to(device, dtype).requires_grad_()
    first = torch.randn(network.num_layers * (1 + network.bidirectional), 5, 4)
    first = first.to(device, dtype).requires_grad_()
    results = tree_leaves(
        network(inputs, (first, first) if isinstance(network, nn.LSTM) else first)
    )
    for order in reversed(range(orders)):
        loss = sum(result.sin().sum() for result in results)
        results += torch.autograd.grad(
            loss, [inputs, first, *network.parameters()], create_graph=order > 0
        )
    return [result.detach().cpu().double() for result in results]


@each_kind
@pytest.mark.parametrize("orders", [1, 2])
@pytest.mark.parametrize(
    "options",
    [{"bias": False}, {"num_layers": 2, "bidirectional": True, "batch_first": True}],
    ids=str,
)
def test_results_and_gradients(kind, orders, options):
    network = kind(3, 4, **options)
    ours, theirs = (results_of(network, at, torch.float64, orders) for at in (DEVICE, "cpu"))
    torch.testing.assert_close(ours, theirs)


@each_kind
def test_in_16_bits(kind):
    network = kind(3, 4).half()
    ours, theirs = results_of(network, DEVICE, torch.half), results_of(network, "cpu", torch.double)
    torch.testing.assert_close(ours, theirs, rtol=1e-2, atol=1e-2)


@each_kind
def test_a_step_is_two_kernels_each_way(kind):
    network = kind(32, 32).to(DEVICE)

    def kernels(steps):
        inputs = torch.randn(steps, 8, 32).to(DEVICE)
        network.zero_grad()
        torch.anygpu.synchronize()
        before = torch.anygpu.stats()["kernels"]
        network(inputs)[0].sum().backward()
        torch.anygpu.synchronize()
        return torch.anygpu.stats()["kernels"] - before

    kernels(1)
    assert kernels(16) - kernels(12) == 4 * 4
