"""How one of PyTorch's functions is changed."""

import functools
from collections.abc import Callable
from typing import Any

from torch.jit import _builtins


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Send calls of `owner.name` to `wrapper`, with the original as the first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    # TorchScript knows its built-in functions by identity.
    if operator := _builtins._find_builtin(original):
        _builtins._register_builtin(replacement, operator)
    setattr(owner, name, replacement)
