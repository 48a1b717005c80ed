"""Products with packed weights. Any other device gets the same weights in bfloat16.

Run with side_by_side.py.
"""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Step = Callable[[], Tensor]

GROUP, NARROW, WIDE = 64, 4096, 14336


def layer(
    device: str, kind: str, rows: int, columns: int
) -> Callable[[], Callable[[Tensor], Tensor]]:
    """Return a function that makes copies of one random layer on the device."""
    codes = torch.randint(256, (rows, columns // (1 if kind == "int8" else 2)), dtype=torch.uint8)
    if kind == "int8":
        values = codes.view(torch.int8).float()
    else:
        sizes = torch.tensor([0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4])
        values = torch.cat([sizes, -sizes])[torch.stack([codes >> 4, codes & 15], 2).long()]
    scale = float(1 / (values.std() * columns**0.5))
    scales = torch.full((rows * columns // GROUP,), scale)

    def copy() -> Callable[[Tensor], Tensor]:
        if device != "anygpu":
            weight = (values.view(rows, columns) * scale).bfloat16().to(device)
            return functools.partial(F.linear, weight=weight)
        packed = kind, rows, columns, codes.to(device), scales.to(device), GROUP
        return lambda hidden: torch.ops.anygpu.packed_linear(hidden, *packed, None)

    return copy


def chain(device: str, kind: str, rows: int, pairs: int) -> Step:
    """Different weights in turn, as in generating text, so that none stays in a cache."""
    makers = layer(device, kind, WIDE, NARROW), layer(device, kind, NARROW, WIDE)
    layers = [make() for _ in range(pairs) for make in makers]
    first = torch.randn(rows, NARROW).bfloat16().to(device)
    return lambda: functools.reduce(lambda hidden, apply: apply(hidden), layers, first)


def fp4_decode_1(device: str) -> Step:
    return chain(device, "fp4", 1, 8)


def fp4_decode_8(device: str) -> Step:
    return chain(device, "fp4", 8, 8)


def fp4_prefill_2048(device: str) -> Step:
    return chain(device, "fp4", 2048, 1)


def int8_decode_1(device: str) -> Step:
    return chain(device, "int8", 1, 8)


def int8_decode_8(device: str) -> Step:
    return chain(device, "int8", 8, 8)


def int8_prefill_2048(device: str) -> Step:
    return chain(device, "int8", 2048, 1)
