"""torch.backends. Its switches keep their values, and cuDNN is there but takes no tensor."""

import sys
from typing import Any

import torch

from anygpu import _identity, module
from anygpu._aliases import choice, modules
from anygpu._aliases.refusals import refusal
from anygpu._patching import replace, wrap

CUDNN_VERSION = 91002


def _can_fuse(attention: Any, debug: bool = False) -> bool:
    query = attention.query
    return query.dim() == 4 and _identity.is_ours(query) and query.dtype != torch.float64


def _can_use_flash(attention: Any, debug: bool = False) -> bool:
    """Those who are told yes may call its operator, which takes less."""
    one_width = attention.query.size(-1) == attention.value.size(-1)
    is_plain = attention.attn_mask is None and attention.query.itemsize == 2 and one_width
    return is_plain and _can_fuse(attention)


def _keep_setting(getter: str, setter: str, value: object) -> None:
    """For a hint to one of NVIDIA's libraries, which a build may check against its own."""
    kept = [value]
    setattr(torch._C, getter, lambda: kept[0])
    setattr(torch._C, setter, lambda value: kept.__setitem__(0, value))


class _NoPlans:
    """The FFT keeps no plans."""

    size = max_size = 0

    def __getitem__(self, device: object) -> "_NoPlans":
        return self

    def clear(self) -> None:
        pass


def _alias_cuda() -> None:
    native, cuda = torch._C, torch.backends.cuda
    replace(cuda, "is_built", lambda: choice.is_now("cuda"))
    cuda.cufft_plan_cache = _NoPlans()
    native._is_flash_attention_available = lambda: True
    native._can_use_flash_attention = _can_use_flash
    native._can_use_mem_efficient_attention = _can_fuse
    native._can_use_cudnn_attention = lambda attention, debug=False: False
    _keep_setting("_cuda_get_cudnn_benchmark_limit", "_cuda_set_cudnn_benchmark_limit", 10)
    for library, default in ("blas", native._BlasBackend), ("linalg", native._LinalgBackend):
        setting = f"{library}_preferred_backend"
        _keep_setting(f"_get_{setting}", f"_set_{setting}", default.Default)
    for name in vars(cuda).copy():
        if name.endswith("workspace_size"):
            setattr(cuda, name, refusal(f"torch.backends.cuda.{name}"))

    # Libraries call this for CUDA's kernels that use atomics. Ours all repeat.
    replace(torch._prims_common, "alert_not_deterministic", lambda caller: None)

    cudnn = torch.backends.cudnn
    replace(cudnn, "is_available", lambda: _identity.name == "cuda")
    replace(cudnn, "is_acceptable", lambda tensor: False)
    replace(cudnn, "version", lambda: CUDNN_VERSION if _identity.name == "cuda" else None)
    replace(torch.backends.cusparselt, "is_available", lambda: False)
    for name in ("version", "get_max_alg_id"):
        replace(torch.backends.cusparselt, name, lambda: None)


def _alias_mps() -> None:
    mps = torch.backends.mps
    replace(mps, "is_built", lambda: choice.is_now("mps"))
    replace(mps, "is_available", lambda: modules.is_available_as("mps"))
    for name in ("is_macos_or_newer", "is_macos13_or_newer"):
        replace(mps, name, lambda *version, **parts: True)
    replace(mps, "is_mpp_available", lambda: False)
    replace(mps, "get_name", module.get_device_name)
    replace(mps, "get_core_count", lambda: module.get_device_properties().multi_processor_count)
    # Optimizers would update one parameter at a time.
    for name in ("torch.utils._foreach_utils", "torch.optim.optimizer"):
        devices = "_get_foreach_kernels_supported_devices"
        wrap(sys.modules[name], devices, lambda original: [*original(), "mps"])


def install() -> None:
    _alias_cuda()
    _alias_mps()
