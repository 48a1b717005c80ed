"""Makes gloo the backend of torch.distributed for this device. The shim has the collectives."""

from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from anygpu._patching import wrap


def _replace_with_gloo(is_replaced: Callable[[str], bool]) -> None:
    def new_group(
        original: Callable[..., Any], size: int, rank: int, ranks: list[int], backend: str,
        *rest: Any, **keywords: Any,
    ) -> Any:  # fmt: skip
        if is_replaced(backend):
            backend, keywords["backend_options"] = dist.Backend("gloo"), None
        return original(size, rank, ranks, backend, *rest, **keywords)

    wrap(dist.distributed_c10d, "_new_process_group_helper", new_group)


def register() -> None:
    if not dist.is_available():
        return
    dist.Backend.backend_capability["gloo"].append("anygpu")
    dist.Backend.default_device_backend_map["anygpu"] = "gloo"
    # By default, a group would serve this device alone.
    _replace_with_gloo(lambda backend: backend == "undefined")


def alias_nccl(with_names_resolved: Callable[..., Any]) -> None:
    """Give gloo to a script that asks for NCCL."""
    if not dist.is_available():
        return
    _replace_with_gloo(lambda backend: "nccl" in backend or "cuda:" in backend)
    for name in ("init_process_group", "new_group"):
        wrap(dist, name, with_names_resolved)
    dist.is_nccl_available = lambda: True
