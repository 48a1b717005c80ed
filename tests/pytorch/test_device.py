"""Storage, saving, generators, streams and statistics."""

import copy
import io
import math
import pickle
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from conformance import compare, load_cases
from oracle import DEVICE, agrees, values

CASES = load_cases(Path(__file__).with_name("cases.py"))


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_conformance(case):
    compare(case, DEVICE)


def test_views_alias():
    def write(x):
        x.view(2, 6)[1].fill_(1)
        x.unfold(0, 2, 5).mul_(3)
        x.view(torch.int32)[2:4].zero_()
        x.as_strided((2, 2), (1, 4), 1).add_(5)
        return x

    agrees(write, values(12))


def test_results_are_laid_out_as_on_the_cpu():
    x = values(3, 4, 5)
    for make in (
        lambda x: x.permute(2, 0, 1) * 2,
        lambda x: x[:, ::2].sin(),
        lambda x: x.mT.clone(),
    ):
        assert make(x.to(DEVICE)).stride() == make(x).stride()


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x[0, 0].t().contiguous() + x.mT,
        lambda x: torch.where(x[0, 0].t().contiguous() > 0, x.mT, 0),
        lambda x: x.permute(3, 1, 0, 2)[:, :1] * x[0, 0, 0, 0],
        lambda x: F.scaled_dot_product_attention(*[x.transpose(1, 2)] * 3),
        lambda x: F.conv2d(x, x.contiguous(memory_format=torch.channels_last), padding=1),
    ],
)
def test_mixed_layouts_give_the_cpus(make):
    x = values(2, 3, 4, 5)
    assert make(x.to(DEVICE)).stride() == make(x).stride()


def test_a_value_may_come_from_the_target(fallbacks):
    def write(x):
        x[x > 0] = x[0, 0]
        x[1].fill_(x[1, 1])
        return x, torch._lazy_clone(x).add_(1)

    agrees(write, values(3, 4))


def test_resizing_keeps_the_contents():
    x = torch.arange(4.0, device=DEVICE)
    alias = x[:2]
    x.resize_(3, 3)[0, 0] = 9
    assert x.view(-1)[:4].tolist() == [9, 1, 2, 3]
    assert alias.tolist() == [9, 1]
    x.untyped_storage().resize_(8)
    with pytest.raises(RuntimeError, match="past the end of its storage"):
        x.sum()


def test_many_dimensions(fallbacks):
    agrees(lambda x: (x + x, x.transpose(0, 19).contiguous()), values(2, *[1] * 18, 3))


def test_saving_and_copying():
    x = values(3, 4).to(DEVICE)
    file = io.BytesIO()
    torch.save([x, x[1]], file)
    for location, device in ((None, DEVICE), ("cpu", "cpu"), (DEVICE, DEVICE)):
        whole, row = torch.load(io.BytesIO(file.getvalue()), map_location=location)
        assert whole.device.type == device
        assert torch.equal(whole.cpu(), x.cpu())
        row.zero_()
        assert whole[1].tolist() == [0] * 4
    for duplicate in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert duplicate.device == x.device
        assert torch.equal(duplicate.add_(1).cpu(), x.cpu() + 1)


def test_generators():
    generator = torch.Generator(DEVICE).manual_seed(5)
    first = torch.randn(9, device=DEVICE, generator=generator).cpu()
    state = generator.get_state()
    second = torch.randn(9, device=DEVICE, generator=generator).cpu()
    assert not torch.equal(first, second)
    generator.set_state(state)
    assert torch.equal(torch.randn(9, device=DEVICE, generator=generator).cpu(), second)
    torch.manual_seed(5)
    assert torch.equal(torch.randn(9, device=DEVICE).cpu(), first)
    with pytest.raises(RuntimeError, match="device type for generator but found 'cpu'"):
        torch.randn(9, device=DEVICE, generator=torch.Generator())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16])
def test_distributions(dtype):
    count = 100_000
    blank = torch.empty(count, dtype=dtype, device=DEVICE)
    uniform = blank.uniform_(2, 3).cpu().double()
    assert uniform.min() >= 2
    assert uniform.max() < 3
    for sample, mean, deviation in (
        (uniform, 2.5, math.sqrt(1 / 12)),
        (blank.normal_(1, 2).cpu().double(), 1, 2),
        (blank.bernoulli_(0.2).cpu().double(), 0.2, 0.4),
        (torch.randint(-2, 3, (count,), device=DEVICE).cpu().double(), 0, math.sqrt(2)),
    ):
        margin = 5 * deviation / math.sqrt(count)
        assert sample.mean().item() == pytest.approx(mean, abs=margin)
        assert sample.std().item() == pytest.approx(deviation, abs=margin)


def test_pinned_memory():
    pinned = values(5).pin_memory()
    assert pinned.is_pinned()
    assert pinned[2:].is_pinned()
    assert not values(5).is_pinned()
    returned = pinned.to(DEVICE, non_blocking=True).to("cpu", non_blocking=True)
    assert torch.equal(returned, pinned)


def test_streams_and_events():
    x = torch.ones(4, device=DEVICE)
    start, end = (torch.Event(DEVICE, enable_timing=True) for _ in range(2))
    side = torch.Stream(DEVICE)
    start.record()
    side.wait_event(start)
    with side:
        assert torch.accelerator.current_stream() == side
        x.mul_(2)
        end.record()
    assert torch.accelerator.current_stream() != side
    assert end.query()
    assert start.elapsed_time(end) >= 0
    assert x.tolist() == [2] * 4


def test_memory_statistics():
    torch.anygpu.empty_cache()
    torch.anygpu.reset_peak_memory_stats()
    allocated, reserved = torch.anygpu.memory_allocated(), torch.anygpu.memory_reserved()
    large = torch.ones(2**24, device=DEVICE)
    assert torch.anygpu.memory_allocated() == allocated + 2**26
    assert torch.anygpu.memory_reserved() >= 2**26
    del large
    torch.anygpu.empty_cache()
    assert torch.anygpu.memory_allocated() == allocated
    assert torch.anygpu.max_memory_allocated() == allocated + 2**26
    assert torch.anygpu.memory_reserved() <= reserved
