"""What must not grow as sequences do."""

import torch
import torch.nn.functional as F
from oracle import DEVICE


def test_attention_keeps_no_scores():
    length, width = 4096, 8
    peak = torch.anygpu.stats()["peak_device_bytes"]
    heads = peak // (4 * length * length) + 1  # so that scores would set a new peak
    x = torch.randn(1, heads, length, width, device=DEVICE, requires_grad=True)
    F.scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
    assert torch.anygpu.stats()["peak_device_bytes"] <= peak + 8 * x.nbytes
