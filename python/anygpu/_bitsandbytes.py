"""bitsandbytes on this device. The shim has its 4-bit product, and most else is its own PyTorch."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from anygpu import _identity
from anygpu._identity import is_ours
from anygpu._patching import when_imported, wrap

# The engine decodes so many elements at once. Other sizes keep the library's own kernels.
OCTET = 8
NESTED_GROUP = 256

_kernels = torch.library.Library("bitsandbytes", "IMPL", "PrivateUse1")


def _dequantize_4bit(
    codes: Tensor, scales: Tensor, group: int, kind: str, shape: Sequence[int], dtype: torch.dtype
) -> Tensor:
    """The bytes may be stored as another dtype, and then padded to a whole element of that."""
    count = math.prod(shape)
    if count < OCTET or shape[-1] % OCTET or codes.nbytes != count // 2 or dtype == torch.float64:
        key = torch._C.DispatchKey.CompositeExplicitAutograd
        default = torch.ops.bitsandbytes.dequantize_4bit.default
        return default._op_dk(key, codes, scales, group, kind, shape, dtype)
    rows = count // shape[-1]
    return torch.ops.anygpu.unpack(kind, rows, shape[-1], codes, scales, group, dtype).view(shape)


def _update_8bit(*arguments: object) -> None:
    """The library's kernel for the CPU is plain PyTorch, so it runs wherever its tensors are."""
    update = torch.ops.bitsandbytes.optimizer_update_8bit_blockwise.default
    update._op_dk(torch._C.DispatchKey.CPU, *arguments)


def _into_out(name: str, *arguments: Any) -> None:
    *inputs, out = arguments
    out.copy_(getattr(torch.ops.bitsandbytes, name).default(*inputs).view(out.shape))


def _serve(_: object) -> None:
    kernels: dict[str, Callable[..., object]] = {
        "dequantize_4bit": _dequantize_4bit,
        "optimizer_update_8bit_blockwise": _update_8bit,
    }
    for name in ("dequantize_4bit", "dequantize_blockwise", "gemv_4bit"):
        kernels[f"{name}.out"] = functools.partial(_into_out, name)
    for name, kernel in kernels.items():
        _kernels.impl(name, kernel)


def _state_buffer(
    original: Callable[..., Tensor],
    optimizer: object,
    parameter: Tensor,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """Paged state is CUDA's managed memory. Any tensor here spills when it must."""
    if is_ours(parameter):
        return torch.zeros_like(parameter, dtype=dtype)
    return original(optimizer, parameter, dtype)


def _forward_4bit(original: Callable[..., Tensor], layer: Any, inputs: Tensor) -> Tensor:
    """The library's checks take longer than queueing the product, and generating text is bound by
    the host. So a call that has nothing to cast or to differentiate goes straight to its operator.
    """
    weight, bias = layer._parameters.get("weight"), layer._parameters.get("bias")
    state = getattr(weight, "quant_state", None)
    if (
        torch.is_grad_enabled()
        or type(inputs) is not Tensor
        or inputs.device.type != _identity.name
        or not (state and "bias" in layer._parameters and inputs.numel())
        or not (layer.compute_type_is_set and inputs.dtype == layer.compute_dtype)
        or (bias is not None and bias.dtype != inputs.dtype)
        or state.shape[1:] != inputs.shape[-1:]
        or (state.nested and state.state2.blocksize != NESTED_GROUP)
    ):
        return original(layer, inputs)
    scales = state.state2.absmax if state.nested else state.absmax
    nested = (state.absmax, state.state2.code, state.offset) if state.nested else ()
    with torch._C.DisableTorchFunctionSubclass():
        return torch.ops.bitsandbytes.gemm_4bit.default(
            inputs, weight, state.shape, scales, state.blocksize, state.quant_type, bias, *nested
        )


def _shorten_forward(layers: Any) -> None:
    if hasattr(torch.ops.bitsandbytes, "gemm_4bit"):
        wrap(layers.Linear4bit, "forward", _forward_4bit)


def register() -> None:
    # The package itself may be what is importing PyTorch, and so this.
    when_imported("bitsandbytes._ops", _serve)
    when_imported("bitsandbytes.nn.modules", _shorten_forward)
    when_imported(
        "bitsandbytes.optim.optimizer",
        lambda module: wrap(module.Optimizer8bit, "get_state_buffer", _state_buffer),
    )
