"""The engine's recordings, which graphs and compiled functions replay."""

import contextlib
import weakref
from collections.abc import Iterator, Sequence

import torch

from anygpu import _native


class Recording:
    """What this thread has captured on a device. Making it ends the capture.

    Each replay is given other `inputs`, with the same `_native.signature`, and makes new `outputs`.
    """

    def __init__(
        self, index: int, inputs: Sequence[torch.Tensor] = (), outputs: Sequence[torch.Tensor] = ()
    ) -> None:
        self.handle = _native.end_capture(index, inputs, outputs)
        weakref.finalize(self, _native.free_recording, self.handle).atexit = False

    def replay(self, inputs: list[torch.Tensor], addresses: _native.Listed) -> list[torch.Tensor]:
        """The list is emptied, so that an input that nothing else holds is freed early."""
        _native.bind_replay(self.handle, addresses)
        inputs.clear()
        return _native.run_replay()


@contextlib.contextmanager
def all_on_this_thread() -> Iterator[None]:
    """A capture sees neither autograd's own threads, nor the casts that autocast has kept."""
    torch.clear_autocast_cache()
    try:
        with torch.autograd.set_multithreading_enabled(False):
            yield
    finally:
        torch.clear_autocast_cache()
