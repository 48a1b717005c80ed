"""Lets safetensors load to this device."""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from anygpu._identity import is_ours
from anygpu._patching import when_imported


class _Moving:
    """Stands for an object that gives tensors on the CPU, and moves them to a device."""

    def __init__(self, source: Any, device: torch.device) -> None:
        self._source, self._device = source, device

    def _moved(self, result: Any) -> Any:
        return tree_map_only(torch.Tensor, lambda tensor: tensor.to(self._device), result)

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._source, name)
        return lambda *arguments, **keywords: self._moved(method(*arguments, **keywords))

    def __getitem__(self, key: object) -> Any:
        return self._moved(self._source[key])

    def __enter__(self) -> "_Moving":
        return self

    def __exit__(self, *exception: object) -> None:
        self._source.__exit__(*exception)

    def get_slice(self, name: str) -> "_Moving":
        return _Moving(self._source.get_slice(name), self._device)


def _patch(module: Any) -> None:
    """It has a fixed list of devices, and on a Mac it may make Metal's buffers itself."""
    original: Any = getattr(module, "safe_open", None)
    if not original:  # it is the one that is importing torch, and will get the package's
        return

    def open_file(
        _: type, filename: Any, framework: str, device: Any = "cpu", **keywords: Any
    ) -> Any:
        if framework in ("pt", "torch", "pytorch") and device not in (None, "cpu"):
            probe = torch.empty(0, device=device)
            if is_ours(probe):
                return _Moving(original(filename, framework, "cpu", **keywords), probe.device)
        return original(filename, framework, device, **keywords)

    class AnyFile(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, (original, _Moving))

    module.safe_open = AnyFile("safe_open", (), {"__new__": open_file})


def register() -> None:
    when_imported("safetensors", _patch)
    when_imported("safetensors.torch", _patch)
