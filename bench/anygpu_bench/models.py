"""Four small models, in plain PyTorch, whose sizes follow the GPU.

Weights and data are random, and nothing random happens in a step, so that sides can be compared.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anygpu_bench.sides import Step

STEP_SECONDS = 0.05  # long enough that the GPU is the limit, and short enough for a CPU to follow
MEMORY_SHARE = 1 / 4  # both sides may be on the one GPU, beside the desktop
HEAD_WIDTH = 64

Cache = tuple[Tensor, Tensor]


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.branch(x) + self.shortcut(x))


class TransformerBlock(nn.Module):
    def __init__(self, width: int, is_causal: bool) -> None:
        super().__init__()
        self.is_causal = is_causal
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, cache: Cache | None = None) -> Tensor:
        query, key, value = (
            self.project(x).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        )
        if cache:
            cache[0][:, :, -1:], cache[1][:, :, -1:] = key, value
            key, value = cache
        heads = F.scaled_dot_product_attention(query, key, value, is_causal=self.is_causal)
        x = x + self.mix(heads.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class DiffusionBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential()
        for _ in range(2):
            self.branch.extend(
                [nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, width, 3, 1, 1)]
            )
        self.attend = TransformerBlock(width, is_causal=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.branch(x)
        return self.attend(x.flatten(2).mT).mT.reshape(x.shape)


def training(model: nn.Module, inputs: Tensor, labels: Tensor, device: str) -> Step:
    model, inputs, labels = model.to(device), inputs.to(device), labels.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step() -> Tensor:
        optimizer.zero_grad()
        scores = model(inputs)
        F.cross_entropy(scores.flatten(0, -2), labels.flatten()).backward()
        optimizer.step()
        return scores

    return step


def inference_dtype(device: str) -> torch.dtype:
    """Most CPUs are far slower in float16, so nobody would run them so."""
    return torch.float32 if device == "cpu" else torch.float16


def resnet_train(images: int, device: str) -> Step:
    """The shape of ResNet-18."""
    model = nn.Sequential(
        nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    )
    for inputs, outputs in pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]):
        model.append(ResidualBlock(inputs, outputs, outputs // inputs))
    model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)])
    return training(model, torch.randn(images, 3, 224, 224), torch.randint(1000, (images,)), device)


def gpt_train(sequences: int, device: str) -> Step:
    blocks = [TransformerBlock(512, is_causal=True) for _ in range(4)]
    model = nn.Sequential(nn.Embedding(4096, 512), *blocks, nn.LayerNorm(512), nn.Linear(512, 4096))
    tokens = torch.randint(4096, (sequences, 257))
    return training(model, tokens[:, :-1], tokens[:, 1:], device)


def llm_token(layers: int, device: str) -> Step:
    """One token of a large language model, after a thousand others."""
    placement = device, inference_dtype(device)
    blocks = [TransformerBlock(2048, is_causal=False).to(*placement) for _ in range(layers)]
    caches = [torch.randn(2, 1, 32, 1024, HEAD_WIDTH).to(*placement).unbind() for _ in blocks]
    token = torch.randn(1, 1, 2048).to(*placement)

    def step() -> Tensor:
        x = token
        for block, cache in zip(blocks, caches, strict=True):
            x = block(x, cache)
        return x

    return torch.no_grad()(step)


def diffusion_step(images: int, device: str) -> Step:
    """Blocks of the kind that Stable Diffusion's U-Net has."""
    placement = device, inference_dtype(device)
    model = nn.Sequential(DiffusionBlock(320), DiffusionBlock(320)).to(*placement)
    latents = torch.randn(images, 320, 32, 32).to(*placement)
    return torch.no_grad()(lambda: model(latents))


@dataclass(frozen=True)
class Model:
    """A model, and roughly what each unit of its size takes."""

    set_up: Callable[[int, str], Step]
    unit: str
    flops: float
    memory_bytes: float
    most: int

    def size_for(self, flops_per_second: float, memory_bytes: float) -> int:
        """Return a power of two, so that similar GPUs have the same work."""
        room = min(
            STEP_SECONDS * flops_per_second / self.flops,
            MEMORY_SHARE * memory_bytes / self.memory_bytes,
            self.most,
        )
        return 1 << max(int(room).bit_length() - 1, 0)


MODELS = {
    "resnet_train_fp32": Model(resnet_train, "images", 11e9, 50e6, 256),
    "gpt_train_fp32": Model(gpt_train, "sequences", 24e9, 70e6, 128),
    # Reading the weights is the work here. It takes as long as some 30 operations for each byte.
    "llm_token_fp16": Model(llm_token, "layers", 3.3e9, 110e6, 16),
    "diffusion_fp16": Model(diffusion_step, "images", 15e9, 20e6, 128),
}
