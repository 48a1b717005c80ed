"""torch.distributed for this device. Each collective is gloo's, on copies in host memory."""

import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_leaves, tree_map_only

from anygpu._patching import wrap

# Those that write, write their first argument.
UPDATING = "allreduce_ allreduce_coalesced_ broadcast_ reduce_"
FILLING = """
    allgather_ _allgather_base_ allgather_coalesced_ allgather_into_tensor_coalesced_ alltoall_
    alltoall_base_ gather_ recv_ recv_any_source_ reduce_scatter_ _reduce_scatter_base_
    reduce_scatter_tensor_coalesced_ scatter_
"""
READING = "barrier send"

_kernels = torch.library.Library("c10d", "IMPL")


def _followed_by(work: Any, finish: Callable[[], list[torch.Tensor]]) -> Any:
    """Return work that ends once `work` has, and then `finish`. Not all of gloo's has a future."""
    started = torch.futures.Future()

    def wait_and_finish(_: object) -> list[torch.Tensor]:
        work.wait()
        return finish()

    # Only an exception from a callback is one that DistributedDataParallel's C++ can see.
    finished = started.then(wait_and_finish)
    threading.Thread(target=started.set_result, args=(None,), name="anygpu collective").start()
    return torch._C._distributed_c10d._create_work_from_future(finished)


def _through_host(name: str, first: Any, *rest: Any, **keywords: Any) -> Any:
    """The download waits for the device. The exchange and the upload do not hold up the caller."""
    fetch = (
        functools.partial(torch.empty_like, device="cpu")
        if name in FILLING.split()
        else torch.Tensor.cpu
    )
    on_host = tree_map_only(torch.Tensor, fetch, first)
    others = tree_map_only(torch.Tensor, torch.Tensor.cpu, rest)
    result = getattr(torch.ops.c10d, name).default(on_host, *others, **keywords)
    if name in READING.split():
        return result

    def upload() -> list[torch.Tensor]:
        for tensor, values in zip(tree_leaves(first), tree_leaves(on_host), strict=True):
            tensor.data.copy_(values)
        return tree_leaves(first)

    has_tensors = isinstance(result, tuple)
    work = _followed_by(dist.Work.unbox(result[1] if has_tensors else result), upload).boxed()
    return (first, work) if has_tensors else work


def register() -> None:
    if not dist.is_available():
        return
    dist.Backend.backend_capability["gloo"].append("anygpu")
    dist.Backend.default_device_backend_map["anygpu"] = "gloo"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that PyTorch's own kernels are replaced
        for name in f"{UPDATING} {FILLING} {READING}".split():
            _kernels.impl(name, functools.partial(_through_host, name), "PrivateUse1")


def _new_gloo_group(
    original: Callable[..., Any], size: int, rank: int, ranks: list[int], backend: str,
    *rest: Any, **keywords: Any,
) -> Any:  # fmt: skip
    if "nccl" in backend or "cuda:" in backend or backend == "undefined":
        backend, keywords["backend_options"] = dist.Backend("gloo"), None
    return original(size, rank, ranks, backend, *rest, **keywords)


def alias_nccl(with_names_resolved: Callable[..., Any]) -> None:
    """Give gloo to a script that asks for NCCL."""
    if not dist.is_available():
        return
    wrap(dist.distributed_c10d, "_new_process_group_helper", _new_gloo_group)
    for name in ("init_process_group", "new_group"):
        wrap(dist, name, with_names_resolved)
    dist.is_nccl_available = lambda: True
