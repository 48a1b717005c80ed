"""Stable Diffusion under the launcher, in miniature and with random weights."""

import json
import runpy
import string
import sys
from pathlib import Path

import diffusers
import pytest
import torch
import transformers

EXAMPLE = Path(__file__).parents[3] / "examples" / "stable_diffusion.py"


def letters(folder):
    tokens = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocabulary = {token: 2 + number for number, token in enumerate(tokens)}
    vocabulary |= {"<|startoftext|>": 0, "<|endoftext|>": 1}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return transformers.CLIPTokenizer.from_pretrained(folder, model_max_length=77)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    torch.manual_seed(0)
    text = transformers.CLIPTextConfig(
        vocab_size=100, hidden_size=32, intermediate_size=64, num_hidden_layers=2,
        num_attention_heads=2, bos_token_id=0, eos_token_id=1, pad_token_id=1,
    )  # fmt: skip
    unet = diffusers.UNet2DConditionModel(
        8, block_out_channels=(32, 32, 32, 32), layers_per_block=1, cross_attention_dim=32
    )
    decoder = diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 2,
        up_block_types=["UpDecoderBlock2D"] * 2,
        block_out_channels=(32, 32),
    )
    scheduler = diffusers.PNDMScheduler(skip_prk_steps=True, steps_offset=1)
    encoder = transformers.CLIPTextModel(text).eval()
    tokenizer = letters(tmp_path_factory.mktemp("letters"))
    diffusers.StableDiffusionPipeline(
        decoder, encoder, tokenizer, unet, scheduler, None, None, requires_safety_checker=False
    ).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    "placement", ["to", "enable_model_cpu_offload", "enable_sequential_cpu_offload"]
)
def test_it_paints_what_the_cpu_does(model, placement):
    def paint():
        seeded = torch.Generator().manual_seed(1)
        return pipeline("a cat", num_inference_steps=3, generator=seeded, output_type="pt").images

    pipeline = diffusers.DiffusionPipeline.from_pretrained(model)
    expected = paint()
    getattr(pipeline, placement)(*["cuda"] * (placement == "to"))
    found = paint()
    assert found.device.type == "cuda"
    torch.testing.assert_close(found.cpu(), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("device_map", ["cuda", "balanced"])
def test_a_device_map(model, device_map):
    pipeline = diffusers.DiffusionPipeline.from_pretrained(model, device_map=device_map)
    assert str(pipeline.unet.device) == "cuda:0"


def test_the_example_repeats_for_a_seed(model, tmp_path, monkeypatch):
    def paint(*options):
        common = ["--model", str(model), "--steps", "3", "--output", str(tmp_path / "a.png")]
        monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "a cat", *common, *options])
        runpy.run_path(EXAMPLE, run_name="__main__")
        return (tmp_path / "a.png").read_bytes()

    assert paint() == paint("--offload") != paint("--seed", "1")
