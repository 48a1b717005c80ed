"""What torch.cuda has beyond `torch.anygpu`: the answers of an ordinary, modest card."""

import contextlib
import dataclasses
import enum
import itertools
import os
import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_OID, UUID, uuid5

import torch

from anygpu import _native, module
from anygpu.module.devices import Device, DeviceProperties, index_of
from anygpu.module.memory import set_memory_fraction

# The first with bfloat16 and fused attention, which every route has.
CAPABILITY = 8, 0
SYNC_DEBUG_MODES = "default", "warn", "error"


@dataclasses.dataclass(frozen=True)
class CardProperties(DeviceProperties):
    """Those that `DeviceProperties` lacks are nominal, for the loggers that read them."""

    uuid: UUID | None = None
    gcnArchName: str = ""
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    clock_rate: int = 1_500_000  # kHz
    memory_clock_rate: int = 7_000_000
    memory_bus_width: int = 128
    xcc_count: None = None
    warp_size: int = 32
    L2_cache_size: int = 1 << 22
    max_threads_per_block: int = 1024
    max_threads_per_multi_processor: int = 2048
    regs_per_multiprocessor: int = 1 << 16
    shared_memory_per_block: int = 48 << 10
    shared_memory_per_block_optin: int = 48 << 10
    shared_memory_per_multiprocessor: int = 48 << 10
    pci_domain_id: int = 0
    pci_bus_id: int = 0
    pci_device_id: int = 0


def get_device_properties(device: Device = None) -> CardProperties:
    index = index_of(device)
    own = module.get_device_properties(index)
    return CardProperties(
        own.name, own.route, own.total_memory, *CAPABILITY, gcnArchName=own.name, pci_bus_id=index,
        uuid=uuid5(NAMESPACE_OID, f"{own.name} {index}"),
    )  # fmt: skip


def get_device_capability(device: Device = None) -> tuple[int, int]:
    index_of(device)
    return CAPABILITY


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    if not 0 <= fraction <= 1:
        raise ValueError(f"anygpu: a memory fraction is from 0 to 1, not {fraction}")
    set_memory_fraction(fraction, device)


def memory_stats_as_nested_dict(device: Device = None) -> dict[str, Any]:
    return torch._C._accelerator_getDeviceStats(index_of(device))


def list_gpu_processes(device: Device = None) -> str:
    mebibytes = module.memory_reserved(device) / 2**20
    return (
        f"GPU:{index_of(device)}\nprocess {os.getpid():>10} uses {mebibytes:>12.3f} MB GPU memory"
    )


def _record_memory_history(enabled: object = "all", *_: object, **__: object) -> None:
    if enabled:
        warnings.warn("anygpu: memory history is not kept, so snapshots are empty", stacklevel=3)


def _snapshot(*_: object, **__: object) -> dict[str, list[Any]]:
    return {"segments": [], "device_traces": [[] for _ in range(module.device_count())]}


def _dump_snapshot(filename: str = "dump_snapshot.pickle", *_: object, **__: object) -> None:
    Path(filename).write_bytes(pickle.dumps(_snapshot()))


_sync_debug_mode = 0


def set_sync_debug_mode(debug_mode: int | str) -> None:
    global _sync_debug_mode
    if debug_mode not in (*SYNC_DEBUG_MODES, *range(len(SYNC_DEBUG_MODES))):
        raise RuntimeError(f"anygpu: debug_mode is one of {SYNC_DEBUG_MODES}, not {debug_mode!r}")
    mode = SYNC_DEBUG_MODES.index(debug_mode) if isinstance(debug_mode, str) else debug_mode
    if mode:
        warnings.warn("anygpu: waits for the device are not reported", stacklevel=3)
    _sync_debug_mode = mode


class Runtime:
    """What `cudart()` returns."""

    class cudaError(enum.IntEnum):
        success = 0
        host_memory_already_registered = 712
        host_memory_not_registered = 713

    def cudaHostRegister(self, address: int, size: int, flags: int) -> cudaError:
        done = _native.pin(address, size)
        return self.cudaError.success if done else self.cudaError.host_memory_already_registered

    def cudaHostUnregister(self, address: int) -> cudaError:
        done = _native.unpin(address)
        return self.cudaError.success if done else self.cudaError.host_memory_not_registered

    def cudaMemGetInfo(self, device: Device) -> tuple[int, int]:
        return module.mem_get_info(device)

    def cudaGetErrorString(self, error: int) -> str:
        return self.cudaError(error).name.replace("_", " ")

    def cudaProfilerStart(self) -> cudaError:
        return self.cudaError.success

    cudaProfilerStop = cudaProfilerStart


def _exchange_device(index: int) -> int:
    return torch._C._accelerator_exchangeDevice(index) if index >= 0 else -1


def do_nothing(*_: object, **__: object) -> None:
    pass


@contextlib.contextmanager
def change_nothing(*_: object, **__: object) -> Iterator[None]:
    yield


_runtime = Runtime()

FUNCTIONS = {
    "_cudart": _runtime,
    "_dump_snapshot": _dump_snapshot,
    "_exchange_device": _exchange_device,
    "_maybe_exchange_device": _exchange_device,
    "_record_memory_history": _record_memory_history,
    "_set_allocator_settings": do_nothing,
    "_snapshot": _snapshot,
    "can_device_access_peer": lambda device, peer_device: False,
    "CUDAGraph": module.Graph,
    "cudart": lambda: _runtime,
    "device_memory_used": module.memory_reserved,
    "get_allocator_backend": lambda: "native",
    "get_arch_list": lambda: ["sm_{}{}".format(*CAPABILITY)],
    "get_device_capability": get_device_capability,
    "get_device_properties": get_device_properties,
    "get_per_process_memory_fraction": module.memory.get_memory_fraction,
    "get_sync_debug_mode": lambda: _sync_debug_mode,
    "ipc_collect": do_nothing,
    "is_tf32_supported": lambda: True,
    "list_gpu_processes": list_gpu_processes,
    "max_memory_cached": module.max_memory_reserved,
    "memory_cached": module.memory_reserved,
    "memory_snapshot": lambda *_, **__: [],
    "memory_stats_as_nested_dict": memory_stats_as_nested_dict,
    "reset_max_memory_allocated": module.reset_peak_memory_stats,
    "reset_max_memory_cached": module.reset_peak_memory_stats,
    "set_per_process_memory_fraction": set_per_process_memory_fraction,
    "set_sync_debug_mode": set_sync_debug_mode,
    "StreamContext": module.streams.StreamContext,
}

_range_numbers = itertools.count(1)

# Marks for a profiler that is never attached.
NVTX = {
    "mark": do_nothing,
    "range_end": do_nothing,
    "range_pop": lambda: 0,
    "range_push": lambda msg: 0,
    "range_start": lambda msg: next(_range_numbers),
}
