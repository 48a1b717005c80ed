"""What only a vendor's driver could do raises one sentence, and does not reach that driver."""

import functools
import inspect
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any, NoReturn

import torch

from anygpu._patching import PY_TPFLAGS_IMMUTABLETYPE, replace

DRIVER_CALLS = ("_cuda_", "_mps_", "_nccl_", "_gds_")


def refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"anygpu: {name} is not available on this device")

    return refuse


def refuse_driver_calls() -> None:
    """This covers private names, and those that a later PyTorch adds."""
    for name, value in list(vars(torch._C).items()):
        if name.startswith(DRIVER_CALLS) and inspect.isbuiltin(value):
            setattr(torch._C, name, refusal(f"torch._C.{name}"))


def serve(module: ModuleType, served: dict[str, Any], kept: Collection[str] = ()) -> None:
    """Replace what the module has of `served`. Its other public names refuse, unless `kept`."""
    for name, value in list(vars(module).items()):
        is_public = name in getattr(module, "__all__", [name]) and not name.startswith("_")
        is_own = str(getattr(value, "__module__", "")).startswith(module.__package__ or "")
        if name in served:
            replace(module, name, served[name])
        elif name in kept or not is_public or not is_own:
            continue
        elif inspect.isfunction(value):
            setattr(module, name, functools.wraps(value)(refusal(f"{module.__name__}.{name}")))
        elif inspect.isclass(value) and value.__flags__ & PY_TPFLAGS_IMMUTABLETYPE:
            setattr(module, name, refusal(f"{module.__name__}.{name}"))
        elif inspect.isclass(value) and not issubclass(value, BaseException):
            # It stays a class, for annotations and isinstance.
            replace(value, "__new__", refusal(f"{module.__name__}.{name}"))
