"""A program that names no device, under `anygpu run --default-device`."""

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, random_split

OURS = torch.device("cuda", 0)


def test_new_tensors_are_on_the_device():
    assert torch.ones(1).device == torch.tensor([1]).device == nn.Linear(1, 1).bias.device == OURS
    assert torch.ones(1, device="cpu").is_cpu


def test_new_generators_follow():
    draws = [torch.randn(3, generator=torch.Generator().manual_seed(1)) for _ in range(2)]
    assert torch.equal(*draws)
    assert torch.Generator("cpu").device == torch.device("cpu")


@pytest.mark.parametrize("start", [None, "fork", "spawn"])
def test_loaders_shuffle_and_deliver_to_the_device(start):
    halves = random_split(range(8), [4, 4])
    workers = {"num_workers": 1, "multiprocessing_context": start} if start else {}
    batches = list(DataLoader(halves[0] + halves[1], batch_size=4, shuffle=True, **workers))
    assert [batch.device for batch in batches] == [OURS] * 2
    assert sorted(torch.cat(batches).tolist()) == list(range(8))
