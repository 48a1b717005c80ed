"""Products, convolutions and attention with random sizes, dtypes, layouts and options."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor

Step = Callable[[], Sequence[Tensor]]

# Large enough that the GPU is the limit, and small enough for its memory.
FEWEST_MULTIPLICATIONS, MOST_MULTIPLICATIONS = 1 << 30, 1 << 37
FEWEST_ELEMENTS, MOST_ELEMENTS = 1 << 24, 1 << 27
POOL_SIZE = 1_000_003  # a prime, so that no two rows of an operand repeat each other soon


@cache
def pool(device: str) -> Tensor:
    return torch.randn(POOL_SIZE, generator=torch.Generator().manual_seed(0)).to(device)


@dataclass
class Operand:
    shape: Sequence[int]
    order: Sequence[int] | None = None  # of the dimensions in memory, from the outermost
    scale: float = 1.0

    def make(self, device: str, dtype: torch.dtype, number: int) -> Tensor:
        order = list(self.order or range(len(self.shape)))
        count, start = math.prod(self.shape), 1009 * number
        values = pool(device).repeat((start + count) // POOL_SIZE + 1)[start : start + count]
        values = (values * self.scale).to(dtype).view([self.shape[d] for d in order])
        return values.permute([order.index(d) for d in range(len(order))])


@dataclass
class Layer:
    text: str
    function: Callable[..., Tensor]
    operands: list[Operand]
    multiplications: int
    result_elements: int
    dtype: torch.dtype
    differentiated: int  # how many of the first operands get gradients

    @property
    def description(self) -> str:
        dtype = str(self.dtype).removeprefix("torch.")
        return f"{dtype} {self.text}{', with gradients' * bool(self.differentiated)}"

    def is_of_useful_size(self) -> bool:
        elements = max(self.result_elements, *(math.prod(x.shape) for x in self.operands))
        is_large = self.multiplications >= FEWEST_MULTIPLICATIONS or elements >= FEWEST_ELEMENTS
        fits = self.multiplications <= MOST_MULTIPLICATIONS and elements <= MOST_ELEMENTS
        return self.result_elements > 0 and is_large and fits

    def prepare(self, device: str) -> Step:
        """Return a step that gives the result, and then any gradients."""
        operands = [x.make(device, self.dtype, i) for i, x in enumerate(self.operands)]
        if not self.differentiated:
            return lambda: [self.function(*operands)]
        result = self.function(*operands)
        outer = Operand(result.shape).make(device, self.dtype, len(operands))
        outer = torch.empty_like(result).copy_(outer)
        leaves = [x.requires_grad_() for x in operands[: self.differentiated]]

        def step() -> list[Tensor]:
            result = self.function(*operands)
            return [result, *torch.autograd.grad(result, leaves, outer)]

        return step


def draw_size(random: Random, least: int, most: int) -> int:
    """Return a size that is as round as those of real models, or now and then any number."""
    size = least * (most / least) ** random.random()
    step = 1 if random.random() < 0.2 else max(2 ** (int(math.log2(size)) - 1), 1)
    return max(round(size / step) * step, least)


def draw_dtype(random: Random, *rare: torch.dtype) -> torch.dtype:
    return random.choice([*[torch.float32, torch.float16, torch.bfloat16] * 4, *rare])


def draw_product(random: Random) -> Layer:
    rows, depth, columns = (
        draw_size(random, 1, 1 << 17),
        *(draw_size(random, 4, 1 << 15) for _ in "dc"),
    )
    batch = [draw_size(random, 2, 1 << 14)] * (random.random() < 0.35)
    swapped = [*range(len(batch)), len(batch) + 1, len(batch)]
    orders = [random.choice([None, swapped]) for _ in range(2)]
    operands = [
        Operand([*batch, rows, depth], orders[0]),
        Operand([*batch, depth, columns], orders[1], depth**-0.5),
    ]
    function: Callable[..., Tensor] = torch.matmul
    text = " @ ".join(f"{x.shape}{' transposed' * bool(x.order)}" for x in operands)
    if not batch and random.random() < 0.5:
        operands.append(Operand([columns]))
        function, text = lambda left, right, bias: F.linear(left, right.T, bias), f"{text} + bias"
    results = math.prod(batch) * rows * columns
    dtype = draw_dtype(random, torch.float64)
    return Layer(text, function, operands, results * depth, results, dtype, random.choice([0, 2]))


def draw_convolution(random: Random) -> Layer:
    rank = random.choice([1, 2, 2, 2, 2, 3])
    is_transposed = random.random() < 0.2
    groups = random.choice([1, 1, 1, 1, draw_size(random, 2, 32), draw_size(random, 32, 1024)])
    channels, filters = (draw_size(random, 1, max(1024 // groups, 2)) for _ in range(2))
    if groups > 32:
        channels = filters = 1
    window = [random.choice([1, 1, 2, 3, 3, 3, 3, 4, 5, 7] + [9, 15, 31] * (rank == 1))] * rank
    stride, dilation = random.choice([(1, 1)] * 5 + [(2, 1), (2, 1), (window[0], 1), (1, 2)])
    padding = random.choice([0, *[(window[0] - 1) * dilation // 2] * 3])
    sides = [draw_size(random, 7, (1 << 16, 512, 96)[rank - 1])] * rank
    batch, reach = draw_size(random, 1, 256), (window[0] - 1) * dilation + 1 - 2 * padding
    side = (sides[0] - 1) * stride + reach if is_transposed else (sides[0] - reach) // stride + 1
    order = [0, *range(2, rank + 2), 1] if rank > 1 and random.random() < 0.4 else None

    pair = [groups * channels, filters] if is_transposed else [groups * filters, channels]
    images = Operand([batch, groups * channels, *sides], order)
    weight = Operand([*pair, *window], order, (channels * math.prod(window)) ** -0.5)
    name = f"conv{'_transpose' * is_transposed}{rank}d"
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    text = f"{name} {images.shape} by {weight.shape}, "
    text += ", ".join(f"{key} {value}" for key, value in options.items())
    points = batch * max(side, 0) ** rank
    return Layer(
        text + ", channels last" * bool(order),
        partial(getattr(F, name), **options),
        [images, weight],
        (batch * math.prod(sides) if is_transposed else points) * math.prod(weight.shape),
        points * groups * filters,
        draw_dtype(random),
        random.choice([0, 2]),
    )


def draw_attention(random: Random) -> Layer:
    batch, shared_heads = draw_size(random, 1, 256), draw_size(random, 1, 32)
    heads = shared_heads * random.choice([1, 1, 1, 2, 4, 8])
    keys = draw_size(random, 16, 1 << 15)
    queries = random.choice([keys, keys, keys, 1, draw_size(random, 2, 1 << 13)])
    width = random.choice([16, 32, 40, 64, 64, 64, 72, 80, 96, 128, 128, 160, 192, 256, 512])
    order = random.choice([None, [0, 2, 1, 3]])
    operands = [Operand([batch, heads, queries, width], order)]
    operands += [Operand([batch, shared_heads, keys, width], order)] * 2
    mask = random.choice(["no mask", "no mask", "causal" if queries == keys else "no mask", "bias"])
    operands += [Operand([batch, 1, queries, keys])] * (mask == "bias")
    options = {"is_causal": mask == "causal", "enable_gqa": heads > shared_heads}
    results = batch * heads * queries * width
    return Layer(
        f"attention {operands[0].shape} to {operands[1].shape}, {mask}"
        + ", heads interleaved" * bool(order),
        partial(F.scaled_dot_product_attention, **options),
        operands,
        2 * results * keys,
        max(results, batch * heads * queries * keys // 4),  # PyTorch may store the scores
        draw_dtype(random),
        random.choice([0, 3]) if queries > 1 else 0,
    )


def draw_layer(seed: str) -> Layer:
    random = Random(seed)
    draw = random.choice([draw_product, draw_convolution, draw_attention])
    while not (layer := draw(random)).is_of_useful_size():
        pass
    return layer
