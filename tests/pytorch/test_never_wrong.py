"""Ways in which a device that has every operator can still train the wrong model."""

import pytest
import torch
from oracle import DEVICE, agrees, values
from torch import nn
from torch.utils.checkpoint import checkpoint


def test_tied_weights_stay_tied():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    model[1].weight = model[0].weight
    for device in (DEVICE, "cpu"):
        model.to(device)
        assert model[1].weight is model[0].weight
        assert model[0].weight.device.type == device


def test_an_optimizer_made_before_the_move_still_updates():
    model = nn.Linear(3, 2)
    before = model.weight.detach().clone()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    model.to(DEVICE)
    model(torch.ones(1, 3, device=DEVICE)).sum().backward()
    optimizer.step()
    torch.testing.assert_close(model.weight.detach().cpu(), before - 0.5)


def test_running_statistics_survive_a_fallback(fallbacks):
    def update(x, mean, variance):
        return torch.batch_norm_update_stats(x, mean, variance, 0.1), mean, variance

    agrees(update, values(4, 3, 5, 5) * 2 + 1, torch.zeros(3), torch.ones(3))
    assert fallbacks() == {"aten::batch_norm_update_stats": 1}


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_repeats_dropout(reentrant):
    block = nn.Sequential(nn.Linear(16, 16), nn.Dropout(0.5), nn.Linear(16, 1)).to(DEVICE)
    x = values(8, 16).to(DEVICE).requires_grad_()
    gradients = []
    for forward in (block, lambda x: checkpoint(block, x, use_reentrant=reentrant)):
        torch.manual_seed(3)
        x.grad = None
        forward(x).sum().backward()
        gradients.append(x.grad.cpu())
    assert torch.equal(*gradients)


def test_a_result_never_aliases_an_input():
    x = values(1, 3).to(DEVICE)
    kept = x.cpu()
    for result in (x.sum(0), torch.cat([x]), x.amax(0), x * 1, x.tril(9)):
        result.zero_()
    assert torch.equal(x.cpu(), kept)


@pytest.mark.parametrize(("size", "count"), [(2**56, 256), (2**62, 4)])
def test_sizes_that_add_up_past_64_bits_are_refused(size, count):
    one = torch.ones(1, device=DEVICE)
    with pytest.raises(RuntimeError, match=r"elements|can't allocate"):
        torch.cat([*[one.expand(size)] * count, one])
