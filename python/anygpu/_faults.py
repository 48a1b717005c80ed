"""Keeps a bad index or value, which the device finds late, from costing more than its own batch."""

import functools
import inspect
import io
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch

from anygpu import _native
from anygpu._identity import is_ours
from anygpu._patching import wrap

_operators = torch.library.Library("anygpu", "FRAGMENT")


def _is_inside_getitem() -> bool:
    frames = traceback.walk_stack(inspect.currentframe())
    return any(frame.f_code.co_name == "__getitem__" for frame, _ in frames)


def _is_dense_here(value: Any) -> bool:
    if type(value) is not torch.Tensor or not is_ours(value) or value.is_nested:
        return False
    return value.layout == torch.strided and value.is_floating_point() and value.itemsize > 1


def _make_seeds(
    original: Callable[..., Any], outputs: Sequence[Any], given: Sequence[Any], *rest: Any,
    **keywords: Any,
) -> Any:  # fmt: skip
    """A gradient rests on whatever its output does. Autograd's own seeds do, by `ones_like`."""
    if len(given) == 1 and given[0] is None:
        return original(outputs, given, *rest, **keywords)
    seeds = list(original(outputs, given, *rest, **keywords))
    for place, (output, seed) in enumerate(zip(outputs, given, strict=False)):
        if _is_dense_here(seed) and _is_dense_here(output) and _native.is_tainted(output):
            seeds[place] = seeds[place] * torch.ones_like(output)
    return tuple(seeds)


def _outside_update(closure: Callable[..., Any], optimizer: Any) -> Callable[..., Any]:
    @functools.wraps(closure, updated=())
    def call(*arguments: Any, **keywords: Any) -> Any:
        _native.end_update()
        loss = closure(*arguments, **keywords)
        _native.begin_update(optimizer.param_groups)
        return loss

    return call


def _as_one_update(step: Callable[..., Any]) -> Callable[..., Any]:
    """Return a step that changes nothing if any gradient is spoiled."""

    @functools.wraps(step)
    def guarded_step(optimizer: torch.optim.Optimizer, *arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling():
            return step(optimizer, *arguments, **keywords)
        if _native.is_capturing() and not all(
            group.get("capturable", True) for group in optimizer.param_groups
        ):  # its count of steps is on the host
            raise RuntimeError("anygpu: an optimizer needs capturable=True to be captured")
        if arguments and callable(arguments[0]):
            arguments = _outside_update(arguments[0], optimizer), *arguments[1:]
        elif keywords.get("closure"):
            keywords["closure"] = _outside_update(keywords["closure"], optimizer)
        state = getattr(optimizer, "state", {})
        known = len(state)
        try:
            _native.begin_update(optimizer.param_groups)
            loss = step(optimizer, *arguments, **keywords)
            # State that this step made has no older value to keep, so it is made again.
            if len(state) > known and _native.update_is_spoiled():
                for parameter in list(state)[known:]:
                    del state[parameter]
            return loss
        finally:
            _native.end_update()

    return guarded_step


class _Nowhere(io.RawIOBase):
    def write(self, data: Any) -> int:
        return memoryview(data).nbytes


def _save(original: Callable[..., None], obj: object, f: Any, *rest: Any, **keywords: Any) -> None:
    """PyTorch empties the file first, so a tensor that cannot be read has to be met before that."""
    if _native.has_had_fault():
        original(obj, _Nowhere(), *rest, **keywords)
    original(obj, f, *rest, **keywords)


def register() -> None:
    _operators.define("is_inside_getitem() -> bool")
    _operators.impl("is_inside_getitem", _is_inside_getitem, "CPU")
    wrap(torch.autograd, "_make_grads", _make_seeds)
    with_hooks = torch.optim.Optimizer.profile_hook_step
    torch.optim.Optimizer.profile_hook_step = staticmethod(
        lambda func: with_hooks(_as_one_update(func))
    )
    wrap(torch.serialization, "save", _save)
    torch.save = torch.serialization.save
