"""Code that was written for CUDA. Python's runs here, and compiled kernels seem to be absent."""

import logging
import os
import sys
from collections.abc import Callable
from typing import Any

import torch

from anygpu._patching import when_imported, wrap

# Libraries use these wherever they can be imported and CUDA is available.
CUDA_ONLY_PACKAGES = """
    apex causal_conv1d cutlass deep_gemm fla flash_attn flash_attn_3 flash_attn_interface flashinfer
    liger_kernel mamba_ssm sageattention transformer_engine triton xformers
"""
OUR_KEYS = {
    "CUDA": "PrivateUse1",
    "AutocastCUDA": "AutocastPrivateUse1",
    "AutogradCUDA": "AutogradPrivateUse1",
    "MPS": "PrivateUse1",
}
# Their kernels for CUDA are compiled ones.
NEVER_TWINNED = "aten", "_", "_native", "bitsandbytes"
GENERAL_KEYS = "CompositeExplicitAutograd", "CompositeImplicitAutograd"


def _below_autocast(rule: Callable[..., Any]) -> Callable[..., Any]:
    """A rule calls its operator again, having switched off only the autocasts that it knows."""

    def apply(*arguments: Any, **keywords: Any) -> Any:
        ours = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)
        with torch._C._ExcludeDispatchKeyGuard(ours):
            return rule(*arguments, **keywords)

    return apply


def _register(
    original: Callable[..., None], library: Any, op_name: Any, fn: Any, dispatch_key: str = "",
    **options: Any,
) -> None:  # fmt: skip
    """A kernel for CUDA is ours too, unless the operator has one that needs no CUDA."""
    original(library, op_name, fn, dispatch_key, **options)
    ours = OUR_KEYS.get(dispatch_key or library.dispatch_key)
    if not ours or library.ns in NEVER_TWINNED:
        return
    name = op_name if isinstance(op_name, str) else op_name.name()
    name = f"{library.ns}::{name.rpartition('::')[2]}"
    rivals = [ours, *GENERAL_KEYS] if ours == "PrivateUse1" else [ours]
    if not any(torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in rivals):
        # A library may be tied to its key.
        twin = torch.library.Library(library.ns, "IMPL")
        vars(library).setdefault("anygpu_twins", []).append(twin)
        is_autocast = ours.startswith("Autocast") and fn is not torch.library.fallthrough_kernel
        original(twin, op_name, _below_autocast(fn) if is_autocast else fn, ours, **options)


def _destroy(original: Callable[..., None], library: Any) -> None:
    for each in (*vars(library).pop("anygpu_twins", []), library):
        original(each)


def _withhold_devices(allocator: Any) -> None:
    """It would map NVIDIA's memory by itself. This is its answer where there is no such card."""
    allocator.init_device = allocator.init_devices = lambda *_, **__: False


def install() -> None:
    # ComfyUI cannot start without these two, which load their own binaries.
    when_imported("comfy_aimdo.control", _withhold_devices)
    when_imported("comfy_kitchen.registry", lambda module: module.registry.disable("cuda"))
    wrap(torch.library.Library, "impl", _register)
    wrap(torch.library.Library, "_destroy", _destroy)
    for name in CUDA_ONLY_PACKAGES.split():
        # Python's mark for a module that cannot be imported.
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    logging.getLogger("torch.utils.flop_counter").addFilter(
        lambda record: "triton not found" not in record.getMessage()
    )
    os.environ.setdefault("USE_HUB_KERNELS", "0")  # or transformers fetches binaries for CUDA
    when_imported("torch.utils.cpp_extension", lambda module: setattr(module, "CUDA_HOME", None))
