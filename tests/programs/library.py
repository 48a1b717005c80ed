"""The shared library through ctypes: `ag.add(x, y)` calls ag_add, and raises if it fails."""

import contextlib
import ctypes
import sys

from programs import ROOT

PATH = ROOT / "build/lib" / ("libanygpu.dylib" if sys.platform == "darwin" else "libanygpu.so")
BOOL, UINT8, INT32, INT64, FLOAT32 = range(5)
MEAN = 0
Pair = ctypes.c_int * 2


class EngineError(Exception):
    pass


class Handle(ctypes.c_void_p):
    """A subclass, so that ctypes keeps it a pointer rather than making it an int."""


class Status(ctypes.c_int):
    pass


class Dims(ctypes.Structure):
    _fields_ = (("count", ctypes.c_int), ("values", ctypes.POINTER(ctypes.c_int64)))


class ConvOptions(ctypes.Structure):
    _fields_ = (("stride", Pair), ("padding", Pair), ("dilation", Pair), ("groups", ctypes.c_int))


class PoolOptions(ctypes.Structure):
    _fields_ = (
        ("stride", Pair),
        ("padding", Pair),
        ("dilation", Pair),
        ("ceil_mode", ctypes.c_bool),
        ("exclude_padding", ctypes.c_bool),
    )


RESULT_TYPES = {
    **dict.fromkeys(["backward", "copy_", "read", "scope_end", "step", "zero_grad"], Status),
    **dict.fromkeys(["model_free", "optimizer_free", "release", "scope_begin"], None),
    "dtype_of": ctypes.c_int,
    "error_message": ctypes.c_char_p,
    "shape": Dims,
}


def to_c(argument):
    """A Python int is a C int; pass ctypes.c_int64 where that is wanted."""
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    if isinstance(argument, tuple):
        return Dims(len(argument), (ctypes.c_int64 * len(argument))(*argument))
    if isinstance(argument, ConvOptions | PoolOptions):
        return ctypes.byref(argument)
    return argument


class Library:
    def __init__(self):
        self.functions = ctypes.CDLL(str(PATH))

    def __getattr__(self, name):
        function = getattr(self.functions, f"ag_{name}")
        function.restype = RESULT_TYPES.get(name, Handle)

        def call(*arguments):
            result = function(*map(to_c, arguments))
            failed = {Status: bool(result), Handle: not result}
            if failed.get(function.restype):
                raise EngineError(self.error_message().decode())
            return result

        return call

    @contextlib.contextmanager
    def scope(self):
        self.scope_begin()
        try:
            yield
        finally:
            self.scope_end()
