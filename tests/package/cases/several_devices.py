"""Run under the launcher, with two devices."""

import copy
import io
import os

import pytest
import torch
from torch import nn

FIRST, SECOND = torch.device("anygpu", 0), torch.device("anygpu", 1)


def test_each_has_its_own_route_and_memory():
    assert torch.cuda.device_count() == torch.accelerator.device_count() == 2
    routes = [torch.cuda.get_device_properties(index).route for index in range(2)]
    assert routes == os.environ["ANYGPU_DEVICE"].split(",")
    before = [torch.cuda.memory_allocated(index) for index in range(2)]
    kept = torch.empty(256, device="cuda:1")
    after = [torch.cuda.memory_allocated(index) for index in range(2)]
    assert after == [before[0], before[1] + kept.nbytes]
    with pytest.raises(RuntimeError, match="device 2 does not exist, since there are 2"):
        torch.ones(1, device="cuda:2")


def test_the_current_device():
    with torch.cuda.device(1):
        assert torch.cuda.current_device() == torch.cuda.current_stream().device_index == 1
        made = [torch.ones(1, device="cuda"), torch.ones(1).cuda(), torch.ones(1).to("anygpu")]
        assert (torch.ones(1, device="cuda:0") + 1).device == FIRST
    assert [tensor.device for tensor in [*made, made[0].cuda()]] == [SECOND] * 4
    assert torch.ones(1, device="cuda").device == FIRST
    with torch.cuda.stream(torch.cuda.Stream(1)):
        assert torch.cuda.current_device() == 1
    assert torch.cuda.current_device() == 0


def test_copies_and_gradients_cross():
    x = torch.arange(6.0, device=FIRST).view(2, 3).requires_grad_()
    moved = x.t().to(SECOND, torch.float16)
    assert (moved.device, moved.tolist()) == (SECOND, [[0, 3], [1, 4], [2, 5]])
    (moved * moved).sum().backward()
    assert (x.grad.device, x.grad.tolist()) == (FIRST, [[0, 2, 4], [6, 8, 10]])


@pytest.mark.parametrize(
    "mix",
    [
        torch.add,
        torch.matmul,
        nn.functional.linear,
        torch.cholesky_solve,
        lambda x, y: torch.cat([x, y]),
        lambda x, y: x[y.long()],
        lambda x, y: torch.neg(x, out=y),
    ],
)
def test_operands_on_different_devices_are_refused(mix):
    with pytest.raises(RuntimeError, match="same device"):
        mix(torch.eye(2, device=FIRST), torch.eye(2, device=SECOND))


def test_each_has_its_own_generator():
    torch.manual_seed(3)
    first = torch.rand(4, device=FIRST)
    assert torch.rand(4, device=SECOND).tolist() == first.tolist()
    own = torch.Generator("cuda:1").manual_seed(3)
    assert torch.rand(4, device=SECOND, generator=own).tolist() == first.tolist()
    assert len(torch.cuda.get_rng_state_all()) == 2


def test_copying_and_saving_keep_the_device():
    x, file = torch.arange(3, device=SECOND), io.BytesIO()
    torch.save(x, file)
    file.seek(0)
    for result in (copy.deepcopy(x), torch.load(file), x.clone().resize_(9)[:3]):
        assert (result.device, result.tolist()) == (SECOND, [0, 1, 2])


def test_a_sparse_tensor_stays_on_its_device():
    sparse = torch.eye(2).to_sparse().to(SECOND)
    dense = (sparse + sparse.clone()).to_dense()
    assert (dense.device, dense.tolist()) == (SECOND, [[2, 0], [0, 2]])


def trained(model, inputs, steps=2):
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for _ in range(steps):
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
    return [parameter.detach().cpu() for parameter in model.parameters()]


class Move(nn.Module):
    def forward(self, x):
        return x.to(SECOND)


def test_a_model_over_both_trains_as_on_the_cpu():
    model, inputs = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2)), torch.randn(6, 4)
    split, parallel = copy.deepcopy(model), nn.DataParallel(copy.deepcopy(model).cuda())
    split = nn.Sequential(split[0].to(FIRST), split[1], Move(), split[2].to(SECOND))
    expected = trained(model, inputs)
    torch.testing.assert_close(trained(split, inputs.to(FIRST)), expected)
    torch.testing.assert_close(trained(parallel, inputs), expected)
