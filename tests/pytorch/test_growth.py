"""What must not grow as sequences do."""

import os
import subprocess
import sys

import pytest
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


UNDER_A_LIMIT = """
import anygpu, torch, torch.nn.functional as F
def normal(*shape):
    return torch.randn(shape, device="anygpu", requires_grad=True)
rows, scores, x = normal(300, 256), normal(64, 400), normal(1 << 18)
torch.cdist(rows, rows, p=1).sum().backward()
torch.pdist(rows).sum().backward()
F.multilabel_margin_loss(scores, torch.zeros(64, 400, dtype=torch.long, device="anygpu")).backward()
for passes in (torch.unique, torch.nonzero, torch.mode, lambda x: x.topk(10), torch.argsort):
    passes(x.detach())
    torch.anygpu.synchronize()
"""


COMPILED_LOSS = """
import anygpu, torch, torch.nn.functional as F
loss_of = torch.compile(lambda x, labels: F.cross_entropy(x.float(), labels))
x = torch.randn(4096, 1100, device="anygpu", dtype=torch.half, requires_grad=True)
for _ in range(3):
    x.grad = None
    loss_of(x, torch.zeros(4096, dtype=torch.long, device="anygpu")).backward()
    torch.anygpu.synchronize()
"""


@pytest.mark.parametrize("program", [UNDER_A_LIMIT, COMPILED_LOSS], ids=["eager", "compiled"])
def test_memory_follows_what_is_live_at_once(program):
    """Each of these has temporaries that would pass the limit, alone or together."""
    settings = os.environ | {"ANYGPU_MEMORY_LIMIT": "24M"}
    command = [sys.executable, "-c", program]
    result = subprocess.run(command, env=settings, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert "host memory" not in result.stderr
