"""The GGUF loaders of transformers, diffusers and ComfyUI, with the engine's decoders."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from anygpu import _identity
from anygpu._identity import is_ours
from anygpu._patching import when_any_is_imported, when_imported, wrap

FORMATS = {2: "q4_0", 8: "q8_0", 12: "q4_k", 13: "q5_k", 14: "q6_k"}  # by ggml's numbers


def _decode_blocks(
    original: Callable[..., Tensor],
    kind: str,
    blocks: Tensor,
    elements: int,
    size: int,
    dtype: torch.dtype | None = None,
) -> Tensor:
    if not is_ours(blocks) or dtype == torch.float64:
        return original(blocks, elements, size, dtype)
    dtype = dtype or torch.float16  # that of a block's scale
    return torch.ops.anygpu.unpack(kind, len(blocks), elements, blocks, None, 0, dtype)


def _replace_decoders(module: Any) -> None:
    """diffusers and ComfyUI have the same table, of a function for each format."""
    table = module.dequantize_functions
    for number in table.keys() & FORMATS:
        table[number] = functools.partial(_decode_blocks, table[number], FORMATS[number])


class _Kernel:
    """What transformers asks of a GGUF kernel. Part of a model may be on another device."""

    def __init__(self, decode: Callable[..., Tensor]) -> None:
        self.decode_elsewhere = decode

    def supports(self, number: int) -> bool:
        return number in FORMATS

    def dequantize(
        self, blocks: Tensor, number: int, rows: int, columns: int, dtype: torch.dtype
    ) -> Tensor:
        if is_ours(blocks) and number in FORMATS and dtype != torch.float64:
            return torch.ops.anygpu.unpack(FORMATS[number], rows, columns, blocks, None, 0, dtype)
        return self.decode_elsewhere(blocks, number, dtype).reshape(rows, columns)

    def get_rows(
        self, blocks: Tensor, indices: Tensor, number: int, columns: int, dtype: torch.dtype
    ) -> Tensor:
        return self.dequantize(blocks[indices], number, len(indices), columns, dtype)

    def mul_mat_vec(self, blocks: Tensor, x: Tensor, number: int, rows: int) -> Tensor:
        weight = rows, x.shape[1]
        is_learning = x.requires_grad and torch.is_grad_enabled()
        if is_learning or not is_ours(blocks) or x.dtype == torch.float64:
            return x @ self.dequantize(blocks, number, *weight, x.dtype).T
        return torch.ops.anygpu.packed_linear(x, FORMATS[number], *weight, blocks, None, 0, None)

    def mul_mat_id(
        self, experts: Tensor, x: Tensor, chosen: Tensor, number: int, rows: int
    ) -> Tensor:
        """The host groups the tokens, so that each expert that was chosen is read once."""
        sorted_experts, order = chosen.flatten().cpu().sort(stable=True)
        used, counts = sorted_experts.unique_consecutive(return_counts=True)
        groups = x[(order // chosen.shape[1]).to(x.device)].split(counts.tolist())
        products = [
            self.mul_mat_vec(experts[expert], group, number, rows)
            for expert, group in zip(used.tolist(), groups, strict=True)
        ]
        return torch.cat(products)[order.argsort().to(x.device)].view(*chosen.shape, rows)


def _offer_kernel(original: Callable[..., Any], quantizer: object, device_map: Any) -> Any:
    """With a kernel, weights stay packed. That would slow a model that is meant for the CPU."""
    places = device_map.values() if isinstance(device_map, dict) else [device_map]
    names = {str(place).partition(":")[0] for place in places}
    if names != {"cpu"} if _identity.name != _identity.OWN_NAME else _identity.OWN_NAME in names:
        kernels: Any = sys.modules.get("transformers.integrations.gguf.kernels")
        if kernels:
            kernels._gguf_kernel = _Kernel(kernels.dequantize)
    return original(quantizer, device_map)


def register() -> None:
    when_imported("diffusers.quantizers.gguf.utils", _replace_decoders)
    when_any_is_imported(r"(?i)comfyui.gguf[^.]*\.dequant$", _replace_decoders)
    when_imported(
        "transformers.quantizers.quantizer_gguf",
        lambda module: wrap(module.GgufHfQuantizer, "update_device_map", _offer_kernel),
    )
