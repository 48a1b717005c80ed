"""Print the milliseconds that transformers takes for gpt2_speed's generation, on the CPU.

workloads.py generates in float16, at which PyTorch's CPU is much slower than at float32.
"""

import statistics
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel


def generation_ms(model: GPT2LMHeadModel) -> float:
    prompt = torch.randint(model.config.eos_token_id, (1, 16))
    started = time.perf_counter()
    model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        min_new_tokens=64,
        max_new_tokens=64,
        pad_token_id=model.config.eos_token_id,
    )
    return 1e3 * (time.perf_counter() - started)


if __name__ == "__main__":
    gpt2 = GPT2LMHeadModel(GPT2Config()).eval()
    generation_ms(gpt2)
    print(statistics.median(generation_ms(gpt2) for _ in range(5)))
