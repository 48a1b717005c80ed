"""Registers the device with PyTorch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from anygpu_launcher.settings import is_check_asked_for

from anygpu import (
    _bitsandbytes,
    _check,
    _compiler,
    _distributed,
    _faults,
    _generation,
    _gguf,
    _native,
    _profiler,
    _safetensors,
    _sharing,
    _transformer_layers,
    module,
)
from anygpu._identity import is_ours, true_type
from anygpu._patching import when_imported, wrap

OWN_GPUS = ("cuda", "mps", "xpu")
_operators = torch.library.Library("anygpu", "FRAGMENT")


def _explain_failure_on_own_gpu(
    run_backward: Callable[..., Any], outputs: Sequence[Any], /, *arguments: Any, **keywords: Any
) -> Any:
    """Autograd serves one accelerator in a process, and fails an internal assert on any other."""
    try:
        return run_backward(outputs, *arguments, **keywords)
    except RuntimeError as error:
        devices = [output.device for output in outputs if isinstance(output, torch.Tensor)]
        if "opt_ready_stream" not in str(error) and all(
            true_type(d) not in OWN_GPUS for d in devices
        ):
            raise
        raise RuntimeError(
            "anygpu: PyTorch cannot run backward on its own GPU device once anygpu is imported, so"
            ' remove the import, or use the device "anygpu", or call anygpu.activate() first.'
        ) from None


def _dlpack_device(original: Callable[..., Any], tensor: torch.Tensor) -> Any:
    """The original knows this kind of device only until it is given a name."""
    if not is_ours(tensor):
        return original(tensor)
    return torch.utils.dlpack.DLDeviceType.kDLExtDev, tensor.device.index


def _serve_graphs(graphs: Any) -> None:
    graphs.Graph = torch.accelerator.Graph = module.Graph


@functools.cache
def register() -> None:
    if is_check_asked_for():
        _check.start()
    torch.utils.rename_privateuse1_backend("anygpu")
    _native.install_device()
    # The shim calls this during a long wait. Running any Python at all runs the handlers.
    _operators.define("run_signal_handlers() -> ()")
    _operators.impl("run_signal_handlers", lambda: None, "CPU")
    torch._register_device_module("anygpu", module)
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    module.default_generators += map(
        torch.ops.anygpu.default_generator, range(_native.MOST_DEVICES)
    )
    # torch.accelerator.synchronize does nothing until PyTorch has seen the device named, which it
    # never does in a script that says "cuda". This counts as naming it, and opens nothing.
    torch.accelerator.current_device_index()
    wrap(torch.Tensor, "__dlpack_device__", _dlpack_device)
    when_imported("torch.accelerator.graphs", _serve_graphs)
    _bitsandbytes.register()
    _compiler.register()
    _distributed.register()
    _faults.register()
    _generation.register()
    _gguf.register()
    _profiler.register()
    _safetensors.register()
    _sharing.register()
    _transformer_layers.register()
    wrap(torch.autograd, "_engine_run_backward", _explain_failure_on_own_gpu)
