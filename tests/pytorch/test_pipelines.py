"""Whole pipelines of other libraries, in miniature and with random weights."""

import pytest
import torch
from oracle import agrees


def stable_diffusion():
    import diffusers
    import transformers

    text = transformers.CLIPTextConfig(
        vocab_size=100, hidden_size=32, intermediate_size=64, num_hidden_layers=2,
        num_attention_heads=2, bos_token_id=0, eos_token_id=99, pad_token_id=1,
    )  # fmt: skip
    unet = diffusers.UNet2DConditionModel(
        64, block_out_channels=(32, 32, 32, 32), layers_per_block=1, cross_attention_dim=32
    )
    decoder = diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 2,
        up_block_types=["UpDecoderBlock2D"] * 2,
        block_out_channels=(32, 32),
    )
    scheduler = diffusers.PNDMScheduler(skip_prk_steps=True, steps_offset=1)
    encoder = transformers.CLIPTextModel(text).eval()
    return diffusers.StableDiffusionPipeline(
        decoder, encoder, None, unet, scheduler, None, None, requires_safety_checker=False
    )


@pytest.mark.slow
def test_stable_diffusion():
    pipeline = stable_diffusion()

    @torch.no_grad()
    def paint(tokens, latents):
        pipeline.to(tokens.device)
        wanted, unwanted = pipeline.text_encoder(tokens)[0].chunk(2)
        return pipeline(
            prompt_embeds=wanted, negative_prompt_embeds=unwanted, latents=latents,
            height=16, width=16, num_inference_steps=4, output_type="pt",
        ).images  # fmt: skip

    agrees(paint, torch.randint(100, (2, 77)), torch.randn(1, 4, 8, 8), rtol=1e-3, atol=1e-3)
