"""What must not grow as sequences do."""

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


@pytest.mark.slow
def test_new_lengths_of_text_compile_nothing():
    import transformers

    config = transformers.GPT2Config(
        n_layer=1, n_embd=64, n_head=2, vocab_size=101, bos_token_id=100, eos_token_id=100
    )
    model = transformers.GPT2LMHeadModel(config).to(DEVICE).eval()
    prompt = torch.randint(100, (1, 16), device=DEVICE)

    def compiles_after(tokens):
        model.generate(
            prompt, attention_mask=torch.ones_like(prompt), do_sample=False, pad_token_id=100,
            min_new_tokens=tokens, max_new_tokens=tokens,
        )  # fmt: skip
        return torch.anygpu.stats()["compiles"]

    assert compiles_after(100) == compiles_after(700)
