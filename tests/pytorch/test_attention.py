"""Attention that is large enough for a vendor's library, and the ends of its options' ranges."""

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE, agrees, values


@pytest.mark.parametrize(
    ("dtype", "length", "width", "is_causal", "tolerance"),
    [(torch.bfloat16, 1024, 128, True, 1e-2), (torch.float16, 1403, 40, False, 1e-3)],
)
def test_many_heads(dtype, length, width, is_causal, tolerance):
    """The heads are interleaved, four share their keys, and the last four are compared."""
    operands = [torch.randn(2, length, heads, width).to(dtype) for heads in (32, 8, 8, 32)]

    def results(query, key, value, outer):
        leaves = [x.transpose(1, 2).requires_grad_() for x in (query, key, value)]
        output = F.scaled_dot_product_attention(*leaves, is_causal=is_causal, enable_gqa=True)
        return output.detach(), *torch.autograd.grad(output, leaves, outer.transpose(1, 2))

    expected = results(*(x[1:, :, -x.size(2) // 8 :].float() for x in operands))
    actual, again = (results(*(x.to(DEVICE) for x in operands)) for _ in range(2))
    for ours, repeated, theirs in zip(actual, again, expected, strict=True):
        assert torch.equal(ours, repeated)
        error = ours[1:, -theirs.size(1) :].cpu().float() - theirs
        assert error.norm() < tolerance * theirs.norm()


def test_weights_in_bfloat16_add_up_to_one():
    """Cutting their digits off would make every result 0.3% too small."""
    query, key = (torch.randn(1, 2, 256, 16).bfloat16().to(DEVICE) for _ in range(2))
    result = F.scaled_dot_product_attention(query, key, torch.ones_like(key), scale=0.1)
    assert torch.equal(result.cpu(), torch.ones_like(key, device="cpu"))


@pytest.mark.parametrize("scale", [-0.5, 0.0])
def test_scales_that_are_not_positive(scale):
    def attend(*operands):
        return F.scaled_dot_product_attention(*(x.half() for x in operands), scale=scale).float()

    operands = [values(1, 2, 20, 16) + shift for shift in (0, 0.1, 0.2)]
    agrees(attend, *operands, gradients=True, rtol=1e-2, atol=1e-2)
