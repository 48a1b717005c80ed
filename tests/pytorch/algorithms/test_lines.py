"""Scans, sorts, scatters and Fourier transforms, at lengths on both sides of a block's size."""

import pytest
import torch

DEVICE = "anygpu"
# The dimension in the middle is the one that is worked along.
SHAPES = [(5, 13, 1), (3, 200, 1), (2, 1000, 2), (1, 4097, 1), (2, 300, 9), (1, 70001, 1)]


def assert_agrees(function, *operands, **tolerances):
    actual = function(*(x.to(DEVICE) for x in operands))
    torch.testing.assert_close(
        actual, function(*operands), check_device=False, equal_nan=True, **tolerances
    )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_scans(shape):
    whole = torch.randint(-9, 10, shape)
    for dtype in torch.int64, torch.int8, torch.float32, torch.float64:
        assert_agrees(lambda x: x.cumsum(1, dtype=x.dtype), whole.to(dtype), rtol=0, atol=0)
    assert_agrees(lambda x: x.cummax(1), torch.randn(shape).bfloat16())
    assert_agrees(lambda x: x.logcumsumexp(1), torch.randn(shape))
    assert_agrees(lambda x: x[x > 0], whole)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64, torch.uint8], ids=str)
def test_a_stable_sort(shape, dtype):
    values = (torch.randn(shape) * 50).round(decimals=1).to(dtype)
    values.view(-1)[::7] = torch.nan if dtype.is_floating_point else torch.iinfo(dtype).max
    for descending in False, True:
        assert_agrees(lambda x, d=descending: x.sort(dim=1, descending=d, stable=True), values)


@pytest.mark.parametrize("length", [9, 2048, 2049, 50257])
@pytest.mark.parametrize("count", [0, 3, 50, 512, 600])
def test_the_largest_few(length, count):
    values = torch.randperm(3 * length).view(3, length).float()
    assert_agrees(lambda x: x.topk(min(count, length)), values)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 5), (20000, 1), (70000, 2)])
def test_few_or_many_values_meet(dtype, rows, columns):
    places = (torch.rand(30001) ** 8 * rows).long()
    values = torch.randint(-9, 10, (len(places), columns)).to(dtype)
    assert_agrees(
        lambda x, i: x.new_ones(rows, columns).index_add(0, i, x), values, places, rtol=0, atol=0
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32], ids=str)
@pytest.mark.parametrize("reduce", ["sum", "amax", "amin", "prod"])
def test_other_ways_for_values_to_meet(dtype, reduce):
    places = (torch.rand(9001) ** 8 * 500).long()
    values = torch.randint(-9, 10, (len(places),)).to(dtype)
    values = values.sign() + (values == 0) if reduce == "prod" else values
    values[5] = torch.nan if dtype.is_floating_point else 1

    def scatter(x, i):
        return x.new_full((600,), 3).scatter_reduce(0, i, x, reduce)

    assert_agrees(scatter, values, places, rtol=0, atol=0)


@pytest.mark.parametrize("length", [1, 2, 4, 8, 12, 32, 61, 67, 400, 1024, 2048, 4096, 4099, 44100])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_fourier_transforms(length, dtype):
    signals = torch.randn(3, length, 2, dtype=dtype)
    leeway = {"rtol": 0, "atol": 40 * torch.finfo(dtype).eps}
    for transform in torch.fft.rfft, torch.fft.ifft:
        assert_agrees(lambda x, f=transform: f(x, dim=1, norm="ortho"), signals, **leeway)
    assert_agrees(
        lambda x: torch.fft.fft(torch.view_as_complex(x), norm="ortho"), signals, **leeway
    )
