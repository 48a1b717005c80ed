"""The norms: their values and gradients, their accuracy, and how few kernels they take."""

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE, SUMS, agrees, kernels_of, values

IMAGES = {
    "vectors": lambda: values(7, 6),
    "small": lambda: values(3, 6, 4, 5),
    "in_pieces": lambda: values(6, 6, 40, 40),
    "prime_length": lambda: values(1, 6, 4099),
    "channels_last": lambda: values(3, 20, 30, 6).permute(0, 3, 1, 2),
    "strided": lambda: values(3, 6, 2, 4, 10)[..., ::2],
}


def test_layer_norm():
    def norms(x, weight, bias):
        return F.layer_norm(x, (4, 5), weight, bias), F.layer_norm(x + 100, (5,))

    agrees(norms, values(3, 4, 5), values(4, 5), values(4, 5), gradients=True, **SUMS)
    agrees(norms, values(0, 4, 5), values(4, 5), values(4, 5), gradients=True, **SUMS)


def test_layer_norm_sums_many_rows_in_pieces():
    def norm(x, weight, bias):
        return F.layer_norm(x, (20,), weight, bias)

    agrees(norm, values(4, 256, 20), values(20), values(20), gradients=True, **SUMS)


@pytest.mark.parametrize("rows", [0, 3])
def test_rms_norm(rows):
    def norms(x, weight):
        return F.rms_norm(x, (4, 5), weight, eps=0.1), F.rms_norm(x.transpose(1, 2), (4,))

    agrees(norms, values(rows, 4, 5), values(4, 5), gradients=True, **SUMS)


def agrees_with_float64(function, *arguments):
    """The CPU's own float32 sums over a whole channel are too rough to compare with."""

    def precise_on_cpu(*moved):
        results = function(*(each.double() if each.is_cpu else each for each in moved))
        return [result.float() for result in results]

    agrees(precise_on_cpu, *arguments, gradients=True, rtol=1e-4, atol=2e-3)


@pytest.mark.parametrize("make", IMAGES.values(), ids=IMAGES)
def test_group_norm(make):
    def norms(x, weight, bias):
        return F.group_norm(x, 2, weight, bias), F.group_norm(x, 1)

    agrees_with_float64(norms, make(), values(6), values(6))


@pytest.mark.parametrize("make", IMAGES.values(), ids=IMAGES)
@pytest.mark.parametrize("training", [False, True])
def test_batch_norm(make, training):
    def norms(x, weight, bias):
        mean, variance = bias.detach() * 2, weight.detach().abs() + 1
        result = F.batch_norm(x, mean, variance, weight, bias, training, momentum=0.3)
        return result, mean, variance, F.batch_norm(x, None, None, training=True)

    agrees_with_float64(norms, make(), values(6), values(6))


def test_empty_batches_and_instance_norm():
    def norms(x):
        return (
            F.batch_norm(x[:0], None, None, training=True),
            F.group_norm(x[:0], 2),
            F.instance_norm(x),
        )

    agrees(norms, values(2, 4, 5), gradients=True, **SUMS)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_dtypes(dtype):
    def norms(x, weight):
        batch = F.batch_norm(x, None, None, weight, training=True)
        return batch, F.group_norm(x, 2, weight.to(dtype)), F.rms_norm(x, (5,))

    weight = values(4, dtype=torch.promote_types(dtype, torch.float32))
    agrees(norms, values(3, 4, 5, dtype=dtype), weight)


@pytest.mark.parametrize("dtype", [None, torch.float16, torch.float32], ids=str)
def test_a_groups_statistics_have_the_parameters_dtype(dtype):
    def norm(x, weight):
        return torch.native_group_norm(x, weight, weight, 3, 4, 5, 2, 1e-5)

    agrees(norm, values(3, 4, 5, dtype=torch.float16), dtype and values(4, dtype=dtype))


def test_a_small_variance_survives_a_large_mean():
    x = values(6, 2, 40, 40) + 1e4
    x[:, :, :20] += 1
    variance = torch.ones(2, device=DEVICE)
    F.batch_norm(x.to(DEVICE), variance.clone(), variance, training=True, momentum=1.0)
    torch.testing.assert_close(variance.cpu(), x.double().var((0, 2, 3)).float(), rtol=1e-3, atol=0)


@pytest.mark.parametrize(("shape", "kernels"), [((2, 8, 6, 6), 1), ((8, 8, 32, 32), 3)])
def test_batch_norm_fuses_with_its_neighbours(shape, kernels):
    x = values(*shape, dtype=torch.float16).to(DEVICE).requires_grad_()
    weight, bias, mean, variance = values(4, 8).to(DEVICE)
    weight.requires_grad_()

    def block(training):
        return (F.batch_norm(x, mean, variance, weight, bias, training) + x).relu_()

    assert kernels_of(lambda: block(training=True)) == kernels
    assert kernels_of(lambda: block(training=False)) == min(kernels, 2)
    result = block(training=True)
    assert kernels_of(lambda: torch.autograd.grad(result, (x, weight), result)) == kernels


def test_short_rows_take_one_kernel():
    x = values(64, 64, dtype=torch.float16).to(DEVICE)
    assert kernels_of(lambda: F.layer_norm(x + x, (64,), x[0], x[1])) == 1
    assert kernels_of(lambda: F.silu(F.group_norm(x[None], 8, x[0], x[1]))) == 1
