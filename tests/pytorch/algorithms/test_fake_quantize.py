"""Fake quantization, with fixed, learned and observed levels."""

import pytest
import torch
from oracle import SUMS, agrees, values
from torch.ao import quantization

SCALES = torch.tensor([0.01, 0.1, 0.25])


def samples():
    """Some lie halfway between two levels."""
    return torch.cat([values(3, 50) * 3, torch.arange(-60, 60).view(3, 40) / 8], 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_fixed_levels(dtype):
    def quantize(x):
        scales, zeros = SCALES.to(x.device), torch.tensor([0, 3, -8], device=x.device).int()
        return (
            torch.fake_quantize_per_tensor_affine(x, 0.25, 3, -8, 7),
            torch.fake_quantize_per_tensor_affine(x, scales[1:2], zeros[1:2], -8, 7),
            torch.fake_quantize_per_channel_affine(x, scales, zeros, 0, -8, 7),
            torch.fake_quantize_per_channel_affine(x, scales, zeros + 0.25, 0, -9, 7),
        )

    agrees(quantize, samples().to(dtype), gradients=True)


def test_learned_levels():
    def quantize(x, scales, zeros):
        return (
            torch._fake_quantize_learnable_per_tensor_affine(x, scales[2:], zeros[2:], -8, 7, 0.5),
            torch._fake_quantize_learnable_per_channel_affine(x, scales, zeros, 0, -8, 7, 0.5),
        )

    agrees(quantize, values(3, 90) * 3, SCALES, torch.tensor([0, 2.8, -4]), gradients=True, **SUMS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("shift", [0, 20])
@pytest.mark.parametrize("size", [1, 1e-4, 0])
@pytest.mark.parametrize("kind", ["act", "wt", "per_channel_wt"])
def test_observed_levels(kind, size, shift):
    def observe(batches):
        fake = getattr(quantization, f"default_fused_{kind}_fake_quant")().to(batches.device)
        results = [fake(batches[0]), fake(batches[1])]
        fake.disable_observer()
        results.append(fake(batches[2] * 2))
        fake.disable_fake_quant()
        return *results, fake(batches[2]), fake.scale, fake.zero_point

    agrees(observe, (values(3, 4, 5, 2) + shift) * size, gradients=True)
