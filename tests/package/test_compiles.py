"""Counting compiles takes a route that compiles, whichever the other tests are on."""

import pytest

from routes import GPU

GENERATE = """
import anygpu, torch, transformers

config = transformers.GPT2Config(
    n_layer=1, n_embd=64, n_head=2, vocab_size=101, bos_token_id=100, eos_token_id=100
)
model = transformers.GPT2LMHeadModel(config).to("anygpu").eval()
prompt = torch.randint(100, (1, 16), device="anygpu")
for tokens in (0, 100, 700):
    if tokens:
        model.generate(
            prompt, attention_mask=torch.ones_like(prompt), do_sample=False, pad_token_id=100,
            min_new_tokens=tokens, max_new_tokens=tokens,
        )
    print(torch.anygpu.stats()["compiles"])
"""


@pytest.mark.slow
@pytest.mark.usefixtures("shim")
def test_new_lengths_of_text_compile_nothing(python):
    result = python("-c", GENERATE, ANYGPU_DEVICE=GPU, timeout=900)
    assert result.returncode == 0, result.stderr
    before, short, long = map(int, result.stdout.split())
    assert before < short == long
