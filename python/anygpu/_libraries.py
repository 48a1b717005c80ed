"""Every patch to a library other than PyTorch. The rest find the device by the aliases."""

import os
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


def _patch_safetensors(module: Any) -> None:
    """It has a fixed list of devices, and on a Mac it may make Metal's buffers itself."""
    original = module.safe_open

    def open_file(
        _: type, filename: Any, framework: str, device: Any = "cpu", **keywords: Any
    ) -> Any:
        if framework in ("pt", "torch", "pytorch") and device not in (None, "cpu"):
            place = torch.empty(0, device=device).device
            if place.type == "anygpu":
                return _Moving(original(filename, framework, "cpu", **keywords), place)
        return original(filename, framework, device, **keywords)

    class AnyFile(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, (original, _Moving))

    module.safe_open = AnyFile("safe_open", (), {"__new__": open_file})


def register() -> None:
    when_imported("safetensors", _patch_safetensors)
    when_imported("safetensors.torch", _patch_safetensors)


def _patch_accelerate(state: Any) -> None:
    """It has no way to distribute over a device that it does not know, and each rank would train
    alone without saying so."""

    def prepare_backend(
        original: Callable[..., Any], self: object, cpu: bool = False, *rest: Any, **keywords: Any
    ) -> Any:
        backend, kind = original(self, cpu, *rest, **keywords)
        if not cpu and kind == "NO" and os.environ.get("LOCAL_RANK", "").isdecimal():
            return backend or "gloo", state.DistributedType.MULTI_GPU
        return backend, kind

    wrap(state.PartialState, "_prepare_backend", prepare_backend)


def follow_aliases() -> None:
    when_imported("accelerate.state", _patch_accelerate)


def launch_children_with(options: list[str]) -> None:
    """These start a plain Python, which would know no GPU and train on the CPU."""

    def changed(command: list[str]) -> list[str]:
        is_python = command[0] == sys.executable
        return [command[0], *through_launcher(command[1:], options)] if is_python else command

    def change_first(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        command, setting = original(*arguments, **keywords)
        return changed(command), setting

    def patch_lightning(module: object) -> None:
        wrap(module, "_basic_subprocess_cmd", lambda original: changed(original()))
        wrap(module, "_hydra_subprocess_cmd", change_first)

    when_imported(
        "accelerate.utils.launch",
        lambda module: wrap(module, "prepare_simple_launcher_cmd_env", change_first),
    )
    for package in ("lightning.fabric", "lightning_fabric"):
        when_imported(f"{package}.strategies.launchers.subprocess_script", patch_lightning)
