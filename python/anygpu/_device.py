"""Registers the device with PyTorch."""

import torch

from anygpu import _native, module


def register() -> None:
    torch.utils.rename_privateuse1_backend("anygpu")
    _native.install_device()
    torch._register_device_module("anygpu", module)
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
