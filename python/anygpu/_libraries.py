"""Every patch to a library other than PyTorch. The rest find the device by the aliases."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from anygpu._patching import when_imported, wrap
from anygpu._workers import through_launcher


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


def _open_safetensors(
    original: Callable[..., Any],
    filename: Any,
    framework: str,
    device: Any = "cpu",
    **keywords: Any,
) -> Any:
    """It has a fixed list of devices, and on a Mac it would make Metal's buffers itself."""
    if framework in ("pt", "torch", "pytorch") and device not in (None, "cpu"):
        place = torch.empty(0, device=device).device
        if place.type == "anygpu":
            return _Moving(original(filename, framework, "cpu", **keywords), place)
    return original(filename, framework, device, **keywords)


def register() -> None:
    when_imported("safetensors", lambda module: wrap(module, "safe_open", _open_safetensors))
    when_imported("safetensors.torch", lambda module: wrap(module, "safe_open", _open_safetensors))


def launch_children_with(options: list[str]) -> None:
    """These start a plain Python, which would know no GPU and train on the CPU."""

    def changed(command: list[str]) -> list[str]:
        is_python = command[0] == sys.executable
        return [command[0], *through_launcher(command[1:], options)] if is_python else command

    def for_accelerate(original: Callable[..., Any], arguments: object) -> tuple[list[str], object]:
        command, environment = original(arguments)
        return changed(command), environment

    def patch_lightning(module: object) -> None:
        wrap(module, "_basic_subprocess_cmd", lambda original: changed(original()))

    when_imported(
        "accelerate.utils.launch",
        lambda module: wrap(module, "prepare_simple_launcher_cmd_env", for_accelerate),
    )
    for package in ("lightning.fabric", "lightning_fabric"):
        when_imported(f"{package}.strategies.launchers.subprocess_script", patch_lightning)
