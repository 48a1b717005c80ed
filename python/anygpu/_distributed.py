"""Makes gloo the backend of torch.distributed for this device. The shim has the collectives."""

from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from anygpu._identity import is_ours, with_names_resolved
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


def _with_sends_first(original: Callable[..., Any], p2p_op_list: Any) -> Any:
    """A batch's operations run together, so no send may wait for a receive into its tensor."""
    batch = p2p_op_list if isinstance(p2p_op_list, list) else []
    if not any(isinstance(op, dist.P2POp) and is_ours(op.tensor) for op in batch):
        return original(p2p_op_list)
    order = sorted(range(len(batch)), key=lambda i: getattr(batch[i], "op", None) is dist.irecv)
    works = original([batch[i] for i in order])
    return [work for _, work in sorted(zip(order, works, strict=False))]


def register() -> None:
    if not dist.is_available():
        return
    dist.Backend.backend_capability["gloo"].append("anygpu")
    dist.Backend.default_device_backend_map["anygpu"] = "gloo"
    # By default, a group would serve this device alone.
    _replace_with_gloo(lambda backend: backend == "undefined")
    for module in (dist, dist.distributed_c10d):
        wrap(module, "batch_isend_irecv", _with_sends_first)


def alias_nccl() -> None:
    """Give gloo to a script that asks for NCCL."""
    if not dist.is_available():
        return
    _replace_with_gloo(lambda backend: "nccl" in backend or "cuda:" in backend)
    for name in ("init_process_group", "new_group"):
        wrap(dist, name, with_names_resolved)
    dist.is_nccl_available = lambda: True
