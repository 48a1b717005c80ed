"""The layers' fast path, which they take in eval mode without gradients."""

import copy

import pytest
import torch
from oracle import DEVICE, SUMS
from torch import nn

PADDING = torch.tensor([[0, 0, 1, 1], [0, 0, 0, 0]]).bool()
GAPS = torch.tensor([[0, 1, 0, 0], [0, 0, 0, 1]]).bool()
CAUSAL = torch.ones(4, 4).triu(1).bool()
pytestmark = pytest.mark.filterwarnings("ignore:.*nested.tensor")


def infers_alike(module, repeats=1, **masks):
    x = torch.randn(2, 4, 8)

    def infer(device):
        moved = {name: mask.to(device) for name, mask in masks.items()}
        with torch.no_grad():
            return copy.deepcopy(module).eval().to(device)(*[x.to(device)] * repeats, **moved)

    torch.testing.assert_close(infer(DEVICE), infer("cpu"), check_device=False, **SUMS)


def new_encoder(norm=None, mask_check=True, **options):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options)
    return nn.TransformerEncoder(layer, 2, norm, mask_check=mask_check)


@pytest.mark.parametrize(
    "masks",
    [{}, {"src_key_padding_mask": PADDING}, {"src_key_padding_mask": GAPS}, {"mask": CAUSAL},
     {"mask": CAUSAL, "src_key_padding_mask": PADDING}],
)  # fmt: skip
@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
def test_the_encoder(masks, options):
    infers_alike(new_encoder(**options), **masks)


def test_padding_is_zero_before_the_last_norm():
    norm = nn.LayerNorm(8)
    nn.init.normal_(norm.bias)
    infers_alike(new_encoder(norm, mask_check=False), src_key_padding_mask=PADDING)


@pytest.mark.parametrize("masks", [{}, {"key_padding_mask": GAPS}, {"attn_mask": CAUSAL}])
def test_attention(masks):
    infers_alike(nn.MultiheadAttention(8, 2, batch_first=True), 3, **masks)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("prepare", [lambda module: module, torch.jit.script])
def test_the_cpu_keeps_its_own_fast_path(prepare):
    with torch.no_grad():
        result = prepare(new_encoder().eval())(torch.randn(2, 4, 8), src_key_padding_mask=PADDING)
    assert (result == 0).all(-1).equal(PADDING)
