"""The fast path of PyTorch's transformer layers, which they take on this device as on CUDA."""

import functools
import types
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_aten = torch.library.Library("aten", "IMPL")
PADDING_MASK, MASK_FOR_EACH_HEAD = 1, 2


def _attention(
    query: Tensor, key: Tensor, value: Tensor, width: int, heads: int, in_weight: Tensor,
    in_bias: Tensor, out_weight: Tensor, out_bias: Tensor, mask: Tensor | None = None,
    need_weights: bool = True, average_attn_weights: bool = True, mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:  # fmt: skip
    # One product serves all three only while they are one tensor.
    by_time = {id(tensor): tensor.transpose(0, 1) for tensor in (query, key, value)}
    if mask is not None and mask_type == MASK_FOR_EACH_HEAD:
        mask = mask.flatten(0, 1)
    result, weights = functional.multi_head_attention_forward(
        by_time[id(query)], by_time[id(key)], by_time[id(value)], width, heads, in_weight, in_bias,
        None, None, False, 0.0, out_weight, out_bias, training=False, need_weights=need_weights,
        key_padding_mask=mask if mask_type == PADDING_MASK else None,
        attn_mask=None if mask_type == PADDING_MASK else mask,
        average_attn_weights=average_attn_weights,
    )  # fmt: skip
    return result.transpose(0, 1).contiguous(), weights


def _encoder_layer(
    x: Tensor, width: int, heads: int, in_weight: Tensor, in_bias: Tensor, out_weight: Tensor,
    out_bias: Tensor, use_gelu: bool, norm_first: bool, eps: float, scale_1: Tensor,
    shift_1: Tensor, scale_2: Tensor, shift_2: Tensor, weight_1: Tensor, bias_1: Tensor,
    weight_2: Tensor, bias_2: Tensor, mask: Tensor | None = None, mask_type: int | None = None,
) -> Tensor:  # fmt: skip
    def attend(x: Tensor) -> Tensor:
        projections = in_weight, in_bias, out_weight, out_bias
        return _attention(x, x, x, width, heads, *projections, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = functional.linear(x, weight_1, bias_1)
        hidden = functional.gelu(hidden) if use_gelu else hidden.relu()
        return functional.linear(hidden, weight_2, bias_2)

    for block, scale, shift in (attend, scale_1, shift_1), (feed_forward, scale_2, shift_2):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), scale, shift, eps))
        else:
            x = functional.layer_norm(x + block(x), (width,), scale, shift, eps)
    return x


def _is_left_aligned(_: Tensor, mask: Tensor) -> bool:
    return bool((mask[:, 1:] <= mask[:, :-1]).all())


class _NoNestedTensorsError(NotImplementedError):
    pass


def _refuse_to_nest(*_: object) -> None:
    raise _NoNestedTensorsError("anygpu has no nested tensors")


def _encode_without_nesting() -> None:
    """Where the encoder would nest its input, it masks the padding, which comes out as zeros."""
    original, refusal = torch.nn.TransformerEncoder.forward, _NoNestedTensorsError

    def forward(
        self: Any, src: Tensor, mask: Tensor | None = None, src_key_padding_mask: Any = None,
        is_causal: bool | None = None,
    ) -> Tensor:  # fmt: skip
        try:
            return original(self, src, mask, src_key_padding_mask, is_causal)
        except refusal:
            padding = src_key_padding_mask != 0
        for layer in self.layers:
            src = layer(src, src_key_padding_mask=padding)
        src = src.masked_fill(padding.unsqueeze(-1), 0)
        return self.norm(src) if self.norm is not None else src

    # TorchScript compiles the original's source, and looks up its names in this one's globals.
    stand_in = types.FunctionType(
        forward.__code__, original.__globals__, None, forward.__defaults__, forward.__closure__
    )
    torch.nn.TransformerEncoder.forward = functools.wraps(original)(stand_in)


def register() -> None:
    _aten.impl("_native_multi_head_attention", _attention, "PrivateUse1")
    _aten.impl("_transformer_encoder_layer_fwd", _encoder_layer, "PrivateUse1")
    _aten.impl("_nested_tensor_from_mask_left_aligned", _is_left_aligned, "PrivateUse1")
    _aten.impl("_nested_tensor_from_mask", _refuse_to_nest, "PrivateUse1")
    _encode_without_nesting()
