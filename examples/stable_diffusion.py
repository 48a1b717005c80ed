"""Paints a picture with Stable Diffusion. Nothing here knows of anygpu.

pip install accelerate diffusers transformers
anygpu run examples/stable_diffusion.py "a lighthouse at dusk"
"""

import argparse

import torch
from diffusers import DiffusionPipeline


def main() -> None:
    parser = argparse.ArgumentParser(description="Paints a picture with Stable Diffusion.")
    add = parser.add_argument
    add("prompt")
    add("--model", default="stable-diffusion-v1-5/stable-diffusion-v1-5", help="a name or folder")
    add("--output", default="picture.png")
    add("--steps", type=int, default=25)
    add("--seed", type=int, default=0)
    add("--offload", action="store_true", help="keep only the network in use on the GPU")
    options = parser.parse_args()

    pipeline = DiffusionPipeline.from_pretrained(options.model, torch_dtype=torch.float16)
    if options.offload:
        pipeline.enable_model_cpu_offload()
    else:
        pipeline.to("cuda")
    generator = torch.Generator("cuda").manual_seed(options.seed)
    result = pipeline(options.prompt, num_inference_steps=options.steps, generator=generator)
    result.images[0].save(options.output)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
