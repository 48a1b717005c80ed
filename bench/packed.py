"""layers.py's products of few rows, and one of many, with a packed weight in each format.

Run with side_by_side.py. Any other device gets the same weights in bfloat16.
"""

import functools
from collections.abc import Callable

import gguf
import torch
import torch.nn.functional as F
from torch import Tensor

Step = Callable[[], Tensor]
Layer = Callable[[Tensor], Tensor]
Weight = tuple[Tensor, Tensor | None, Tensor]  # its bytes, its scales and its values

NARROW, WIDE = 4096, 14336
DISTINCT_ROWS = 64  # they repeat, since other libraries decode slowly
GROUPS = {"nf4": 64, "fp4": 64, "int4": 128, "mxfp4": 32, "int8": 4096, "float8_e4m3fn": 4096}
# Where a block has its float16 factors.
GGUF_FACTORS = {"q4_0": [0], "q8_0": [0], "q4_k": [0, 1], "q5_k": [0, 1], "q6_k": [104]}


def random_bytes(*shape: int) -> Tensor:
    return torch.randint(256, shape, dtype=torch.uint8)


def nibble_values(kind: str) -> Tensor:
    if kind == "nf4":
        low, high = (torch.special.ndtri(torch.linspace(0.5, 0.9677083, n)) for n in (8, 9))
        return torch.cat([-low.flip(0), high[1:]]) / high[-1]
    if kind == "int4":
        return torch.arange(-8.0, 8)
    twelfths, halves = [0, 1 / 16, 8, 12, 4, 6, 2, 3], [0, 1, 2, 3, 4, 6, 8, 12]
    sizes = torch.tensor(twelfths) / 12 if kind == "fp4" else torch.tensor(halves) / 2
    return torch.cat([sizes, -sizes])


def with_separate_scales(kind: str, columns: int) -> Weight:
    if GROUPS[kind] == NARROW:
        values = (torch.randn(DISTINCT_ROWS, columns) * 30).clamp(-127, 127)
        codes = values.to(getattr(torch, kind))
        codes, values = codes.view(torch.uint8), codes.float()
    else:
        codes = random_bytes(DISTINCT_ROWS, columns // 2)
        pair = [codes & 15, codes >> 4] if kind == "mxfp4" else [codes >> 4, codes & 15]
        values = nibble_values(kind)[torch.stack(pair, 2).flatten(1).long()]
    exponent = -(values.std() * columns**0.5).log2().round()
    scales = (2**exponent).repeat(values.numel() // GROUPS[kind], 1)
    signs = torch.ones_like(scales)
    if kind == "nf4":  # its values' mean would grow from layer to layer, and their rounding with it
        signs = torch.randn_like(scales).sign()
    values = (values.view(len(scales), -1) * signs).view_as(values)
    scales *= signs
    offset = 0.5 if kind == "int4" else 0
    if kind == "int4":
        scales = torch.cat([scales, scales * offset], 1).bfloat16()
    if kind == "mxfp4":
        scales = (scales.log2() + 127).byte()
    return codes, scales, (values + offset) * 2**exponent


def in_blocks(kind: str, columns: int) -> Weight:
    number = gguf.GGMLQuantizationType[kind.upper()]
    elements, size = gguf.GGML_QUANT_SIZES[number]
    blocks = random_bytes(DISTINCT_ROWS, columns // elements, size)
    factors = torch.randn(*blocks.shape[:2], len(GGUF_FACTORS[kind]))

    def decoded(scale: float) -> Tensor:
        blocks.view(torch.float16)[..., GGUF_FACTORS[kind]] = (factors * scale).half()
        return torch.from_numpy(gguf.quants.dequantize(blocks.flatten(1).numpy(), number))

    return blocks.flatten(1), None, decoded(1 / float(decoded(1).std() * columns**0.5))


def layer(device: str, kind: str, rows: int, columns: int) -> Callable[[], Layer]:
    """Return a function that makes copies of one random layer on the device."""
    make = in_blocks if kind in GGUF_FACTORS else with_separate_scales
    codes, scales, values = make("int8" if kind == "bfloat16" else kind, columns)

    def whole(part: Tensor) -> Tensor:
        return part.to(device).repeat(rows // DISTINCT_ROWS, 1)

    def copy() -> Layer:
        if device != "anygpu" or kind == "bfloat16":
            return functools.partial(F.linear, weight=whole(values.bfloat16()))
        weight = whole(codes), None if scales is None else whole(scales), GROUPS.get(kind, 0)
        product = torch.ops.anygpu.packed_linear.default
        return lambda hidden: product(hidden, kind, rows, columns, *weight, None)

    return copy


def chain(kind: str, rows: int, pairs: int) -> Callable[[str], Step]:
    """Different weights in turn, as in generating text, so that none stays in a cache."""

    def case(device: str) -> Step:
        makers = layer(device, kind, WIDE, NARROW), layer(device, kind, NARROW, WIDE)
        layers = [make() for _ in range(pairs) for make in makers]
        first = torch.randn(rows, NARROW).bfloat16().to(device)
        return lambda: functools.reduce(lambda hidden, apply: apply(hidden), layers, first)

    return case


for name, rows, pairs in [("decode_1", 1, 8), ("decode_8", 8, 8), ("prefill_2048", 2048, 1)]:
    for kind in ["bfloat16", *GROUPS, *GGUF_FACTORS]:
        globals()[f"{name}_{kind}"] = chain(kind, rows, pairs)
