"""Runs a graph eagerly the first time that it meets some layouts, records it the second time, and
replays it from then on."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from anygpu_launcher.settings import is_check_asked_for
from torch import Tensor
from torch.fx import GraphModule

from anygpu import _native, _recordings
from anygpu._compiler import inspection
from anygpu._identity import OWN_NAME, is_ours

MOST_SIGNATURES = 64  # that a graph remembers

Run = Callable[[list[Any]], Sequence[Any]]
_log = logging.getLogger("anygpu")


@dataclasses.dataclass
class Replay:
    recording: _recordings.Recording
    numbers: list[tuple[int, object]]  # the outputs that are no tensors, with their places
    written: list[int]  # the places of the inputs that it changes

    def __call__(self, inputs: list[Tensor], addresses: _native.Listed) -> list[Any]:
        if self.written:
            torch.autograd.graph.increment_version([inputs[place] for place in self.written])
        outputs: list[Any] = self.recording.replay(inputs, addresses)
        for place, number in self.numbers:
            outputs.insert(place, number)
        return outputs


def _is_plain(value: object) -> bool:
    if not isinstance(value, Tensor) or value._python_dispatch:
        return False
    return is_ours(value) and value.layout == torch.strided and not value.is_nested


def _is_number(value: object) -> bool:
    return value is None or isinstance(value, int | float)


def _is_host_scalar(value: Any) -> bool:
    return type(value) is Tensor and value.is_cpu and value.numel() == 1


def _host_state() -> tuple[object, ...]:
    autocast = torch.is_autocast_enabled(OWN_NAME), torch.get_autocast_dtype(OWN_NAME)
    return torch.get_rng_state().view(torch.int64).tolist(), torch.is_grad_enabled(), autocast


class Replayed:
    """A graph, as a function of a list of its arguments. It may empty that list."""

    def __init__(self, graph: GraphModule, run: Run) -> None:
        self.run = run
        self.is_eager = is_check_asked_for() or not inspection.may_be_recorded(graph)
        self.index = min(inspection.our_devices(graph), default=0)
        self.tensor_places: list[int] | None = None
        self.number_places: list[int] = []
        self.replays: dict[tuple[object, ...], Replay | None] = {}

    def __call__(self, arguments: list[Any]) -> Sequence[Any]:
        if self.tensor_places is None:
            self.tensor_places = self.sort_arguments(arguments)
        if self.is_eager:
            return self.run(arguments)
        inputs = [arguments[place] for place in self.tensor_places]
        addresses = _native.listed(inputs)
        layouts = _native.signature(self.index, addresses)
        if not layouts:
            return self.run(arguments)
        signature = layouts, *self.numbers(arguments)
        if signature not in self.replays:
            inputs.clear()
            return self.try_out(signature, arguments)
        replay = self.replays[signature] or self.record(signature, arguments, inputs)
        if not replay:
            return self.run(arguments)
        arguments.clear()
        return replay(inputs, addresses)

    def give_up(self, cause: object) -> None:
        _log.info("a graph runs eagerly: %s", cause)
        self.is_eager = True

    def sort_arguments(self, arguments: list[Any]) -> list[int]:
        self.number_places = [i for i, value in enumerate(arguments) if not _is_plain(value)]
        others = [arguments[place] for place in self.number_places]
        if not all(_is_number(value) or _is_host_scalar(value) for value in others):
            self.give_up("an input is no plain tensor on the device")
        return [i for i, value in enumerate(arguments) if _is_plain(value)]

    def numbers(self, arguments: list[Any]) -> list[str]:
        """As text, which tells 0.0 from -0.0."""
        values = (arguments[place] for place in self.number_places)
        return [repr(value.item() if isinstance(value, Tensor) else value) for value in values]

    def try_out(self, signature: tuple[object, ...], arguments: list[Any]) -> Sequence[Any]:
        """The first run also fills whatever caches the graph's functions have."""
        scalars = [x for i in self.number_places if isinstance(x := arguments[i], Tensor)]
        before = _host_state(), inspection.versions_of(scalars)
        with _native.holding_flushes():
            outputs = self.run(arguments)
        if (_host_state(), inspection.versions_of(scalars)) != before:
            self.give_up("it changes something on the host")
        if len(self.replays) >= MOST_SIGNATURES:
            self.replays.pop(next(iter(self.replays)), None)
        self.replays[signature] = None
        return outputs

    def record(
        self, signature: tuple[object, ...], arguments: list[Any], inputs: list[Tensor]
    ) -> Replay | None:
        try:
            _native.begin_capture(self.index)
        except RuntimeError:  # another capture has the device for now
            return None
        try:
            with _recordings.all_on_this_thread():
                replay = self.replays[signature] = self.capture(arguments, inputs)
        except Exception as error:
            self.give_up(error)
            return None
        finally:
            if _native.is_capturing(self.index):
                _recordings.Recording(self.index)
        return replay

    def capture(self, arguments: list[Any], inputs: list[Tensor]) -> Replay:
        versions = inspection.versions_of(inputs)
        outputs = self.run(list(arguments))
        if not all(_is_plain(output) or _is_number(output) for output in outputs):
            raise NotImplementedError("an output is no plain tensor on the device")
        pairs = zip(versions, inspection.versions_of(inputs), strict=True)
        return Replay(
            _recordings.Recording(self.index, inputs, list(filter(_is_plain, outputs))),
            [(place, output) for place, output in enumerate(outputs) if _is_number(output)],
            [place for place, (before, after) in enumerate(pairs) if before != after],
        )
