"""The engine and the shim, through ctypes."""

import contextlib
import ctypes
import enum
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from anygpu import _shim_cache
from anygpu._paths import LIBRARY, VERSION

_engine = ctypes.CDLL(str(LIBRARY), ctypes.RTLD_GLOBAL)
_shim = ctypes.CDLL(str(_shim_cache.shim_path()))

_shim.anygpu_is_capturing.restype = ctypes.c_bool

Listed = tuple[bytes, int]
_LineFinder = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)
# What the shim may call at any time, and so must never be collected.
_callbacks: list[object] = []


class Statistic(enum.IntEnum):
    """The values of ag_statistic that Python reports."""

    PEAK_DEVICE_BYTES = 2
    KERNELS = 4
    COMPILES = 5
    MOVED_BYTES = 9


def _text(function: Any, *arguments: object) -> str | None:
    function.restype = ctypes.c_char_p
    result: bytes | None = function(*arguments)
    return None if result is None else result.decode(errors="replace")


def _raise_failure() -> None:
    with torch._C._DisableTorchDispatch():
        torch.ops.anygpu.raise_failure()


def _call(function: Any, *arguments: object) -> None:
    function.restype = ctypes.c_bool
    if not function(*arguments):
        _raise_failure()


def _ask(function: Any, *arguments: object) -> bool:
    answer = ctypes.c_bool()
    _call(function, *arguments, ctypes.byref(answer))
    return answer.value


def install_device() -> None:
    _call(_shim.anygpu_install_device, VERSION.encode())


def install_aliases() -> None:
    _call(_shim.anygpu_install_aliases)


MOST_DEVICES: int = _shim.anygpu_most_devices()


def device_count() -> int:
    count = ctypes.c_int()
    _call(_shim.anygpu_count_devices, ctypes.byref(count))
    return count.value


def open_device(index: int = -1) -> ctypes.c_void_p:
    """Return a device, by default the current one, or raise RuntimeError with the reason."""
    device = ctypes.c_void_p()
    _call(_shim.anygpu_open_device, ctypes.c_int8(index), ctypes.byref(device))
    return device


def open_indices() -> list[int]:
    _shim.anygpu_is_open.restype = ctypes.c_bool
    return [index for index in range(MOST_DEVICES) if _shim.anygpu_is_open(index)]


def announce_first_device() -> None:
    """Have the operator anygpu::announce called with the engine's notices, once a device opens."""
    _shim.anygpu_announce_first_device()


def finish(index: int) -> None:
    """Wait for a device, but leave its faults to the program's own reads and waits."""
    _call(_shim.anygpu_finish, ctypes.c_int8(index))


def is_tainted(tensor: torch.Tensor) -> bool:
    _shim.anygpu_is_tainted.restype = ctypes.c_bool
    return bool(_shim.anygpu_is_tainted(ctypes.c_void_p(tensor._cdata)))


def listed(tensors: Sequence[torch.Tensor]) -> Listed:
    """Return their addresses for the shim. The caller must keep the tensors alive."""
    with torch._C.DisableTorchFunction():  # a subclass's own would run for each tensor
        return struct.pack(f"{len(tensors)}P", *[x._cdata for x in tensors]), len(tensors)


def begin_update(groups: list[dict[str, Any]]) -> None:
    _call(_shim.anygpu_begin_update, *listed([x for group in groups for x in group["params"]]))


def update_is_spoiled() -> bool:
    return _ask(_shim.anygpu_update_is_spoiled)


def end_update() -> None:
    _shim.anygpu_end_update()


def has_had_fault() -> bool:
    return _ask(_shim.anygpu_has_had_fault)


def is_capturing(index: int = -1) -> bool:
    return bool(_shim.anygpu_is_capturing(index))


def begin_capture(index: int) -> None:
    _call(_shim.anygpu_begin_capture, index)


def end_capture(
    index: int, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]
) -> ctypes.c_void_p:
    made = ctypes.c_void_p()
    _call(_shim.anygpu_end_capture, index, *listed(inputs), *listed(outputs), ctypes.byref(made))
    return made


def free_recording(recording: ctypes.c_void_p) -> None:
    _shim.anygpu_free_recording(recording)


def signature(index: int, inputs: Listed) -> bytes:
    """Return all that a recording relies on in its inputs, or nothing if one is not plain."""
    address, length = ctypes.c_void_p(), ctypes.c_size_t()
    _call(_shim.anygpu_signature, index, *inputs, ctypes.byref(address), ctypes.byref(length))
    return ctypes.string_at(address, length.value)


def bind_replay(recording: ctypes.c_void_p, inputs: Listed) -> None:
    _call(_shim.anygpu_bind_replay, recording, *inputs)


def run_replay() -> list[torch.Tensor]:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        return torch.ops.anygpu.run_replay.default()


def back_up(tensor: torch.Tensor) -> ctypes.c_void_p:
    """Return a null handle where only a clone will do."""
    made = ctypes.c_void_p()
    _call(_shim.anygpu_back_up, ctypes.c_void_p(tensor._cdata), ctypes.byref(made))
    return made


def restore(backup: ctypes.c_void_p) -> torch.Tensor:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        return torch.ops.anygpu.restore.default(backup.value)


def free_backup(backup: ctypes.c_void_p) -> None:
    _shim.anygpu_free_backup(backup)


@contextlib.contextmanager
def _switched_on(switch: Any) -> Iterator[None]:
    switch(True)
    try:
        yield
    finally:
        switch(False)


def fusing_traced_attention() -> contextlib.AbstractContextManager[None]:
    return _switched_on(_shim.anygpu_fuse_traced_attention)


def flush(index: int) -> None:
    _call(_shim.anygpu_flush, index)


def holding_flushes() -> contextlib.AbstractContextManager[None]:
    return _switched_on(_shim.anygpu_hold_flushes)


def deferring_reads() -> contextlib.AbstractContextManager[None]:
    """Small copies to the host with `non_blocking` arrive only as the next event is waited for."""
    return _switched_on(_shim.anygpu_defer_reads)


def total_memory(index: int) -> int:
    total = ctypes.c_int64()
    _call(_shim.anygpu_total_memory, ctypes.c_int8(index), ctypes.byref(total))
    return total.value


def has_units_for(tensor: torch.Tensor) -> bool:
    """Return whether it has 16-bit floats, for which its device has matrix units."""
    index, is_bfloat16 = ctypes.c_int8(tensor.device.index), tensor.dtype == torch.bfloat16
    is_narrow = is_bfloat16 or tensor.dtype == torch.float16
    return is_narrow and _ask(_shim.anygpu_has_matrix_units, index, is_bfloat16)


def set_budget(index: int, size: int) -> None:
    _call(_shim.anygpu_set_budget, ctypes.c_int8(index), ctypes.c_int64(size))


def pin(address: int, size: int) -> bool:
    _shim.anygpu_pin.restype = ctypes.c_bool
    return bool(_shim.anygpu_pin(ctypes.c_void_p(address), ctypes.c_size_t(size)))


def unpin(address: int) -> bool:
    _shim.anygpu_unpin.restype = ctypes.c_bool
    return bool(_shim.anygpu_unpin(ctypes.c_void_p(address)))


def has_lost_gpu_to_fork() -> bool:
    _shim.anygpu_has_lost_gpu_to_fork.restype = ctypes.c_bool
    return bool(_shim.anygpu_has_lost_gpu_to_fork())


def route(index: int = -1) -> str:
    return _text(_engine.ag_device_route, open_device(index)) or ""


def description(index: int = -1) -> str:
    return _text(_engine.ag_device_description, open_device(index)) or ""


def statistic(which: Statistic, index: int) -> int:
    _engine.ag_device_statistic.restype = ctypes.c_int64
    return int(_engine.ag_device_statistic(open_device(index), int(which)))


def fallback_counts() -> dict[str, int]:
    lines = (_text(_shim.anygpu_fallback_counts) or "").splitlines()
    return {name: int(count) for name, count in map(str.split, lines)}


def start_checking(find_line: Callable[[], str]) -> None:
    def write_line(address: int, capacity: int) -> None:
        text = find_line().encode(errors="replace")[-(capacity - 1) :] + b"\0"
        ctypes.memmove(address, text, len(text))

    _callbacks.append(_LineFinder(write_line))
    _shim.anygpu_start_checking(_callbacks[-1])


def check_counts(outcome: str) -> dict[str, int]:
    lines = (_text(_shim.anygpu_check_counts) or "").splitlines()
    return {name: int(count) for kind, name, count in map(str.split, lines) if kind == outcome}


def start_profiling() -> None:
    _shim.anygpu_start_profiling()


def stop_profiling() -> list[str]:
    return (_text(_shim.anygpu_stop_profiling) or "").splitlines()
