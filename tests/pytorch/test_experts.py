"""Small mixtures of experts from transformers, of random weights, with fallbacks forbidden."""

import copy

import pytest
import torch
import transformers
from oracle import DEVICE, SUMS

SIZES = {
    "vocab_size": 64, "hidden_size": 32, "intermediate_size": 16, "num_hidden_layers": 2,
    "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "num_experts_per_tok": 2,
    "initializer_range": 0.2, "pad_token_id": None, "bos_token_id": 1, "eos_token_id": None,
}  # fmt: skip
SETTINGS = {
    "mixtral": {"num_local_experts": 4},
    "qwen3_moe": {"num_experts": 8, "moe_intermediate_size": 24},
    "gpt_oss": {"num_local_experts": 4, "sliding_window": 4},
}

pytestmark = pytest.mark.filterwarnings("ignore")


def behaviour(model, ids):
    ids = ids.to(model.device)
    mask = (ids != 0).long()
    output = model(ids, mask, labels=ids.masked_fill(ids == 0, -100), output_router_logits=True)
    output.loss.backward()
    tokens = model.generate(ids, attention_mask=mask, max_new_tokens=6, pad_token_id=0)
    found = {"logits": output.logits[mask.bool()], "loss": output.loss, "tokens": tokens}
    found |= {name: weight.grad for name, weight in model.named_parameters()}
    return {name: each.detach().cpu() for name, each in found.items()}


@pytest.mark.parametrize(
    "experts",
    [None, *(pytest.param(way, marks=pytest.mark.slow) for way in ("batched_mm", "eager"))],
)
@pytest.mark.parametrize("kind", SETTINGS)
def test_forward_backward_and_generation(kind, experts):
    config = transformers.AutoConfig.for_model(kind, **SIZES, **SETTINGS[kind])
    model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation=experts)
    ids = torch.randint(2, 64, (2, 9))
    ids[1, :3] = 0
    actual = behaviour(copy.deepcopy(model.eval()).to(DEVICE), ids)
    torch.testing.assert_close(actual, behaviour(model, ids), **SUMS)
