import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE, agrees, values

NARROW = [torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
EVERY = [torch.bool, *INTEGERS, *NARROW, torch.float32, torch.float64]
EXACT = {"rtol": 0, "atol": 0}


def test_promotion():
    tensors = [torch.ones(2, dtype=dtype) for dtype in EVERY]
    others = [*tensors, *(tensor[0] for tensor in tensors), True, 2, 0.5]
    for left, right in itertools.product(others[: 2 * len(EVERY)], others):
        on_device = right.to(DEVICE) if isinstance(right, torch.Tensor) else right
        assert (left.to(DEVICE) * on_device).dtype == (left * right).dtype


def test_a_scalar_tensor_on_the_cpu_takes_part():
    scalar = torch.tensor(0.1, dtype=torch.float64)
    agrees(lambda x: (x * scalar, x[0] * scalar, scalar - x), values(3))


@pytest.mark.parametrize("dtype", NARROW)
def test_every_narrow_float_widens_exactly(dtype):
    every = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    agrees(lambda x: (x.float(), x.t().clone()), every, **EXACT)


@pytest.mark.parametrize("dtype", NARROW)
def test_narrowing_rounds_to_even(dtype):
    every = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype).float()
    halfway = ((every[:-1].double() + every[1:].double()) / 2).float()
    near = [halfway.nextafter(torch.tensor(end)) for end in (math.inf, -math.inf)]
    edges = torch.tensor([65519.9, 65520.0, 1e30, 1e-30, 3.4e38])
    agrees(lambda x: x.to(dtype), torch.cat([halfway, *near, edges]), **EXACT)


@pytest.mark.parametrize("dtype", NARROW)
def test_each_operator_rounds_though_they_are_fused(dtype):
    x, y = values(100, dtype=dtype), values(100, dtype=dtype)
    agrees(lambda x, y: ((x * y + x) * 0.1 - y, x == x[0].item()), x, y, **EXACT)
    assert (torch.tensor([0.1], dtype=dtype, device=DEVICE) == 0.1).item()


@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_floats_accumulate_in_float32(dtype):
    x = torch.ones(3, 5000, dtype=dtype)
    agrees(lambda x: (x.sum(1), x @ x.t(), x.mean(), x.softmax(1)), x, **EXACT)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap(dtype):
    x = torch.tensor([torch.iinfo(dtype).max, torch.iinfo(dtype).min, 100, 3], dtype=dtype)
    agrees(lambda x: (x + 1, x * x, -x, ~x, x.sum(), x.float(), x.to(torch.int8)), x, **EXACT)


def test_float64_functions_keep_their_digits():
    def functions(x):
        positive = x.abs()
        rounded = x.floor(), x.round(), x.ceil(), x.float()
        growth = x.exp(), x.tanh(), x.sigmoid(), positive.log(), positive.log1p(), positive**0.3
        return rounded, growth, x.sin(), x.cos(), positive.sqrt(), 1 / x, (-positive) ** 3

    scales = 10.0 ** torch.linspace(-20, 300, 2000, dtype=torch.float64)
    edges = torch.tensor([0, 1, -1, math.pi, 709, -700, math.inf, -math.inf, math.nan]).double()
    x = torch.cat([values(2000, dtype=torch.float64) * scale for scale in (1, 50, scales)])
    agrees(functions, torch.cat([x, edges]), rtol=2e-15, atol=1e-300)


def test_float64_sums_and_products():
    def sums(a, b):
        return a @ b, a.sum(0), a.softmax(1), F.layer_norm(a, (9,)), a.amax()

    a, b = values(5, 9, dtype=torch.float64), values(9, 4, dtype=torch.float64)
    agrees(sums, a, b, gradients=True, rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("dtype", EVERY)
def test_printing(dtype):
    for tensor in (values(dtype=dtype), values(2, 3, dtype=dtype), values(40, 40, dtype=dtype)):
        printed = "".join(repr(tensor.to(DEVICE)).split())
        assert printed.replace(",device='anygpu:0'", "") == "".join(repr(tensor).split())
        assert "device='anygpu:0'" in printed


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128, torch.uint16])
def test_other_dtypes_are_stored(dtype):
    agrees(lambda x: x.t()[1:].contiguous(), values(3, 4).abs().mul(9).to(dtype), **EXACT)


@pytest.mark.parametrize("dtype", NARROW)
def test_autocast_chooses_as_cuda_does(dtype):
    layer = torch.nn.Linear(8, 4).to(DEVICE)
    x, target = values(5, 8).to(DEVICE), torch.tensor([0, 1, 2, 3, 0], device=DEVICE)
    exact = torch.autograd.grad(F.cross_entropy(layer(x), target), layer.weight)[0]
    with torch.autocast(DEVICE, dtype):
        scores = layer(x)
        loss = F.cross_entropy(scores, target)
        assert (scores.dtype, scores.relu().dtype) == (dtype, dtype)
        assert {loss.dtype, scores.softmax(1).dtype, scores.exp().dtype} == {torch.float32}
        assert torch.addcmul(scores, scores, scores.float()).dtype == torch.float32
        assert (x.double() @ x.double().t()).dtype == torch.float64
    loss.backward()
    margin = 4 * torch.finfo(dtype).eps
    torch.testing.assert_close(layer.weight.grad.cpu(), exact.cpu(), rtol=margin, atol=margin)


def test_a_float32_scale_is_not_narrowed():
    x, scale = torch.tensor([1e-3, 2e-3]).half(), torch.tensor(65536.0)
    agrees(lambda x, moved: (x * scale, x * 1e6 / moved), x, scale, **EXACT)


def test_a_float16_mean_over_many_targets_keeps_its_gradient():
    count = 70_000
    x = torch.zeros(count, 2, dtype=torch.float16, device=DEVICE, requires_grad=True)
    (F.nll_loss(x, torch.zeros(count, dtype=torch.long, device=DEVICE)) * 1024).backward()
    assert x.grad[0].tolist() == pytest.approx([-1024 / count, 0], rel=1e-3)


def test_numbers_wrap_in_comparisons():
    agrees(lambda x: (x == -1, x < 300), torch.tensor([255, 44, 3], dtype=torch.uint8))


def test_a_copy_of_bools_holds_only_zeros_and_ones():
    mask = torch.tensor([0, 2, 255], dtype=torch.uint8, device=DEVICE).view(torch.bool)
    assert mask.clone().view(torch.uint8).tolist() == [0, 1, 1]


def test_one_kernel_may_have_special_functions_of_both_precisions():
    x = torch.tensor([3.5, 4.5], dtype=torch.float64)
    agrees(lambda x: x.lgamma().float().digamma(), x)
