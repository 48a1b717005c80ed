"""Tensors of more than 2^31 elements and 4 GiB. They need a real GPU with the memory for them."""

import pytest
import torch
from oracle import DEVICE

COUNT = 2**32 + 2**20
PERIOD = 251
# Around where a signed and an unsigned word overflow, as elements and as bytes.
PLACES = [0, 2**30 + 1, 2**31 - 1, 2**31, 2**31 + 5, 2**32 - 1, 2**32, 2**32 + 7, COUNT - 1]


def has_room():
    is_gpu = "llvmpipe" not in torch.anygpu.get_device_name()
    is_gpu &= not torch.anygpu.stats()["route"].startswith("cpu")
    return is_gpu and torch.anygpu.get_device_properties().total_memory > 48 * 2**30


pytestmark = [pytest.mark.slow, pytest.mark.skipif(not has_room(), reason="needs a large GPU")]


@pytest.fixture
def ramp():
    """Each element is its position modulo PERIOD."""
    pattern = torch.arange(PERIOD, dtype=torch.uint8).to(DEVICE)
    yield pattern.repeat(COUNT // PERIOD + 1)[:COUNT]
    torch.anygpu.empty_cache()


def at_places(tensor):
    return [tensor[place].item() for place in PLACES]


def test_map_and_reduce(ramp):
    assert at_places(ramp.half() * 2 + 1) == [place % PERIOD * 2 + 1 for place in PLACES]
    assert ramp.sum().item() == COUNT // PERIOD * sum(range(PERIOD)) + sum(range(COUNT % PERIOD))
    rows = ramp[: COUNT - COUNT % PERIOD].view(-1, PERIOD)
    assert rows.sum(0).tolist() == [column * len(rows) for column in range(PERIOD)]
    assert rows.sum(1).eq(sum(range(PERIOD))).all()
    ramp[2**32 + 7] = 255
    assert ramp.amax().item() == 255
    assert ramp[2**30 :].argmax().item() == 2**32 + 7 - 2**30


def test_copy(ramp):
    on_host = ramp.cpu()
    assert torch.equal(on_host, torch.arange(PERIOD).byte().repeat(COUNT // PERIOD + 1)[:COUNT])
    assert torch.equal(on_host.to(DEVICE), ramp)
    turned = ramp.view(2**20, -1).t().contiguous().view(-1)
    width = COUNT // 2**20
    assert at_places(turned) == [(x % 2**20 * width + x // 2**20) % PERIOD for x in PLACES]


def test_index(ramp):
    places = torch.tensor(PLACES, device=DEVICE)
    assert ramp[places].tolist() == [place % PERIOD for place in PLACES]
    rows = ramp.view(-1, 2**20)
    assert torch.equal(rows[torch.arange(len(rows) - 1, -1, -1)][0], rows[-1])
    ramp[places] = torch.arange(len(PLACES), dtype=torch.uint8, device=DEVICE)
    ramp.index_add_(0, places.repeat(2), ramp.new_ones(2 * len(PLACES)))
    assert at_places(ramp) == [number + 2 for number in range(len(PLACES))]
    assert ramp[2**32 + 1].item() == (2**32 + 1) % PERIOD


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_matmul(dtype):
    rows = 2**25 + 8
    left = torch.randint(-2, 3, (8, 64)).to(dtype)
    right = torch.randint(-2, 3, (64, 64)).to(dtype)
    tall = left.to(DEVICE).repeat(rows // 8, 1)
    product = tall @ right.to(DEVICE)
    assert product.numel() > 2**31
    assert product.view(-1, 8, 64).eq((left @ right).to(DEVICE)).all()

    del product
    picker = torch.zeros(2, rows, dtype=dtype, device=DEVICE)
    picker[0, -1] = picker[1, 2**24 + 3] = 1
    assert torch.equal((picker @ tall).cpu(), left[[7, 3]])
