"""Graphs, as `torch.cuda` and `torch.accelerator` have them.

A graph's temporaries have memory only while it runs. So all graphs share theirs, and a pool is just
a name.
"""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import torch

from anygpu import _native, _recordings
from anygpu.module import streams
from anygpu.module.devices import current_device

__all__ = ["Graph", "graph", "graph_pool_handle", "is_current_stream_capturing"]

Pool = tuple[int, int]
_pool_numbers = itertools.count(1)


def graph_pool_handle() -> Pool:
    return 0, next(_pool_numbers)


def is_current_stream_capturing() -> bool:
    return not torch.compiler.is_compiling() and _native.is_capturing()


class Graph:
    """Work that is captured once, and then replayed over the same tensors."""

    def __init__(
        self,
        keep_graph: bool = False,
        num_rng_states: int = 0,
        *,
        pool: Pool | None = None,
        capture_error_mode: str = "",
    ) -> None:
        self._pool = pool or graph_pool_handle()
        self._recording: _recordings.Recording | None = None
        self._capture = contextlib.ExitStack()
        self._index = -1

    def capture_begin(self, pool: Pool | None = None, *_: object, **__: object) -> None:
        if self._recording:
            raise RuntimeError("anygpu: this graph has been captured already; reset it first")
        self._pool, self._index = pool or self._pool, current_device()
        _native.begin_capture(self._index)
        self._capture.enter_context(_recordings.all_on_this_thread())

    def capture_end(self) -> None:
        with self._capture:
            self._recording = _recordings.Recording(self._index)

    def replay(self) -> None:
        if not self._recording:
            raise RuntimeError("anygpu: a graph must be captured before it is replayed")
        self._recording.replay([], _native.listed([]))

    def reset(self) -> None:
        self._recording = None

    def pool(self) -> Pool:
        return self._pool

    def instantiate(self) -> None:
        """Its plans are made by its first replay."""

    def register_generator_state(self, generator: torch.Generator) -> None:
        """A capture finds its generators by itself."""

    def enable_debug_mode(self) -> None:
        """There is no such mode."""

    def debug_dump(self, path: str) -> None:
        raise NotImplementedError("anygpu: a graph cannot be dumped; trace a replay instead")

    def __enter__(self) -> None:
        self.capture_begin()

    def __exit__(self, kind: type | None, *_: object) -> None:
        self.capture_end()
        if kind:  # half of a step must not be replayed
            self.reset()


@contextlib.contextmanager
def graph(
    cuda_graph: Graph,
    pool: Pool | None = None,
    stream: torch.Stream | None = None,
    *_: object,
    **__: Any,
) -> Iterator[None]:
    """Capture the work that is queued within."""
    cuda_graph._pool = pool or cuda_graph._pool
    with streams.stream(stream), cuda_graph:
        yield
