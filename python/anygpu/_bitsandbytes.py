"""Gives bitsandbytes' 4-bit operators kernels that leave the weight packed."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from anygpu._patching import when_imported

# The engine decodes so many elements at once. Other sizes keep the library's own kernels.
OCTET = 8
NESTED_GROUP = 256

_kernels = torch.library.Library("bitsandbytes", "IMPL", "PrivateUse1")


def _weight(
    codes: Tensor, shape: Sequence[int], scales: Tensor, group: int, kind: str
) -> tuple[object, ...] | None:
    """The bytes may be stored as another dtype, and then padded to a whole element of that."""
    count = math.prod(shape)
    if not shape or not count or shape[-1] % OCTET or codes.nbytes != count // 2:
        return None
    return kind, count // shape[-1], shape[-1], codes, scales, group


def _by_default(name: str, *arguments: object) -> Tensor:
    key = torch._C.DispatchKey.CompositeExplicitAutograd
    return getattr(torch.ops.bitsandbytes, name).default._op_dk(key, *arguments)


def _dequantize_4bit(
    codes: Tensor, scales: Tensor, group: int, kind: str, shape: Sequence[int], dtype: torch.dtype
) -> Tensor:
    weight = _weight(codes, shape, scales, group, kind)
    if weight is None or dtype == torch.float64:
        return _by_default("dequantize_4bit", codes, scales, group, kind, shape, dtype)
    return torch.ops.anygpu.unpack(*weight, dtype).view(shape)


def _gemm_4bit(
    rows: Tensor,
    codes: Tensor,
    shape: Sequence[int],
    scales: Tensor,
    group: int,
    kind: str,
    bias: Tensor | None = None,
    scale_codes: Tensor | None = None,
    scale_values: Tensor | None = None,
    scale_offset: Tensor | None = None,
) -> Tensor:
    if scale_codes is not None:
        scales = scale_offset + torch.ops.bitsandbytes.dequantize_blockwise.default(
            scale_codes, scales, scale_values, NESTED_GROUP, torch.float32
        )
    weight = _weight(codes, shape, scales, group, kind)
    if weight is None or rows.dtype == torch.float64:
        return _by_default("gemm_4bit", rows, codes, shape, scales, group, kind, bias)
    return torch.ops.anygpu.packed_linear(rows, *weight, bias)


def _serve(library: Any) -> None:
    getattr(library, "supported_torch_devices", set()).add("anygpu")
    for name, kernel in {"dequantize_4bit": _dequantize_4bit, "gemm_4bit": _gemm_4bit}.items():
        if hasattr(torch.ops.bitsandbytes, name):  # older releases lack one or both
            _kernels.impl(name, kernel)


def register() -> None:
    when_imported("bitsandbytes", _serve)
