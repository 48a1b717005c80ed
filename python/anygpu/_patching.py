"""How PyTorch's functions and classes are stood in for."""

import ctypes
import functools
import importlib.util
import inspect
import itertools
import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from torch.jit import _builtins

# From Python's stable C interface.
PY_TP_NEW, PY_TPFLAGS_IMMUTABLETYPE = 65, 1 << 8


def replace(owner: object, name: str, value: Any) -> None:
    """Dynamo, which optimizers import, fails if two of PyTorch's names have the same function."""
    if inspect.isfunction(value):
        function = value
        value = functools.wraps(function)(lambda *given, **named: function(*given, **named))
    setattr(owner, name, value)


def mark_constant(function: Any) -> None:
    """Have Dynamo call it while tracing, as it does PyTorch's own, and not break its graph."""
    function._dynamo_marked_constant = True


def constructor_for(original: type, make: Callable[..., object]) -> Any:
    """Return a class that stands for `original`, but whose instances `make` returns.

    They are of the original class, as PyTorch's own are. `make` gets the class to instantiate.
    """

    class AnyInstance(type(original)):  # type: ignore[misc]
        def __instancecheck__(cls, value: object) -> bool:
            return type.__instancecheck__(original if cls is stand_in else cls, value)

    def new(cls: type, *arguments: Any, **keywords: Any) -> object:
        return make(original if cls is stand_in else cls, *arguments, **keywords)

    stand_in = AnyInstance(original.__name__, (original,), {"__new__": new, "__module__": "torch"})
    return stand_in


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


def _make_mutable(cls: type) -> None:
    """Python sets no attribute on a class that is written in C, and has no call to allow it."""
    step = ctypes.sizeof(ctypes.c_ulong)
    words = map(ctypes.c_ulong.from_address, itertools.count(id(cls), step))
    flags = next(word for word in words if word.value == cls.__flags__)
    flags.value &= ~PY_TPFLAGS_IMMUTABLETYPE


def wrap_constructor(cls: type, wrapper: Callable[..., Any]) -> None:
    """`wrap` for the `__new__` of a class that is written in C. Its attributes can then be set.

    The class is changed in place, since PyTorch makes and recognizes its instances by the class.
    """
    thing = ctypes.py_object
    get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, thing, ctypes.c_int)(
        ("PyType_GetSlot", ctypes.pythonapi)
    )
    # `cls.__new__` would call whatever the slot holds by then.
    in_c = ctypes.PYFUNCTYPE(thing, thing, thing, thing)(get_slot(cls, PY_TP_NEW))

    def original(cls: type, /, *arguments: Any, **keywords: Any) -> Any:
        return in_c(cls, arguments, keywords)

    _make_mutable(cls)
    cls.__new__ = staticmethod(functools.partial(wrapper, original))  # type: ignore[method-assign]


class _ImportWatcher:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[Any], None]]] = {}
        self.patterns: dict[re.Pattern[str], Callable[[Any], None]] = {}
        self.finding: set[str] = set()

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name in self.finding:
            return None
        for pattern, change in self.patterns.items():
            if pattern.search(name):
                self.waiting[name] = [change]
        if name not in self.waiting:
            return None
        self.finding.add(name)
        try:
            found = importlib.util.find_spec(name)
        finally:
            self.finding.remove(name)
        if found and found.loader:
            wrap(found.loader, "exec_module", self.execute)
        return found

    def execute(self, original: Callable[[ModuleType], None], module: ModuleType) -> None:
        original(module)
        for change in self.waiting.pop(module.__name__, []):
            change(module)


_watcher = _ImportWatcher()
sys.meta_path.insert(0, _watcher)


def when_imported(name: str, change: Callable[[Any], None]) -> None:
    """Call `change` with the module, now or as soon as it has been run. This imports nothing."""
    if name in sys.modules:
        change(sys.modules[name])
        return
    _watcher.waiting.setdefault(name, []).append(change)


def when_any_is_imported(pattern: str, change: Callable[[Any], None]) -> None:
    """The same for a plug-in, whose name depends on where it is installed."""
    for name in [name for name in sys.modules if re.search(pattern, name)]:
        change(sys.modules[name])
    _watcher.patterns[re.compile(pattern)] = change
