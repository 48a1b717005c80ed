"""The shared library through ctypes: `ag.add(x, y)` calls ag_add, and raises if it fails."""

import contextlib
import ctypes
import os
import re
import sys
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64

from programs import ROOT

PATH = ROOT / "build/lib" / ("libanygpu.dylib" if sys.platform == "darwin" else "libanygpu.so")
BOOL, UINT8, INT32, INT64, FLOAT32 = range(5)
FLOAT16, BFLOAT16 = 7, 8
MEAN, SUM, NO_REDUCTION = range(3)
Pair = c_int * 2
Triple = c_int * 3


class EngineError(Exception):
    pass


class Handle(ctypes.c_void_p):
    """A subclass, so that ctypes keeps it a pointer rather than making it an int."""


class Status(c_int):
    pass


class Dims(ctypes.Structure):
    _fields_ = (("count", c_int), ("values", ctypes.POINTER(c_int64)))


class Tensors(ctypes.Structure):
    _fields_ = (("count", c_int), ("items", ctypes.POINTER(Handle)))


class ValuesAndIndices(ctypes.Structure):
    _fields_ = (("values", Handle), ("indices", Handle))


def struct(**fields):
    """Make a type whose instances are passed by address."""
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


ConvOptions = struct(stride=Pair, padding=Pair, dilation=Pair, groups=c_int)
PoolOptions = struct(
    stride=Pair, padding=Pair, dilation=Pair, ceil_mode=c_bool, exclude_padding=c_bool
)
GeneralConvOptions = struct(
    stride=Triple, padding=Triple, dilation=Triple, groups=c_int, output_padding=Triple
)
GeneralPoolOptions = struct(
    stride=Triple, padding=Triple, dilation=Triple, ceil_mode=c_bool, exclude_padding=c_bool
)
InterpolateOptions = struct(mode=c_int, align_corners=c_bool, antialias=c_bool)
AttentionOptions = struct(causal=c_bool, mask=Handle, dropout=c_double, scale=c_double)
RunningMoments = struct(mean=Handle, variance=Handle, momentum=c_double)
AdamwOptions = struct(betas=c_double * 2, epsilon=c_double)
Schedule = struct(peak=c_double, last=c_double, warmup_steps=c_int64, steps=c_int64, decay=c_int)
NamedTensor = struct(name=c_char_p, tensor=Handle)
Note = struct(key=c_char_p, value=c_char_p)

TYPES = {
    "void": None,
    "bool": c_bool,
    "double": c_double,
    "int64_t": c_int64,
    "uint64_t": ctypes.c_uint64,
    "size_t": ctypes.c_size_t,
    "ag_status": Status,
    "ag_dims": Dims,
    "ag_tensors": Tensors,
    "ag_values_and_indices": ValuesAndIndices,
}


def type_of(declaration):
    if "*" in declaration:
        return c_char_p if "char" in declaration else Handle
    return TYPES.get(declaration.split()[0], c_int)


def prototypes():
    """Map each public function to the declarations of its result and of its parameters."""
    headers = "".join(path.read_text() for path in (ROOT / "include/anygpu").iterdir())
    found = re.findall(r"^AG_API ([^(]*)\b(ag_\w+)\(([^;]*)\);", headers, re.M)
    return {name: [result, *parameters.split(",")] for result, name, parameters in found}


def to_c(argument, wanted):
    if wanted is Dims:
        return Dims(len(argument), (c_int64 * len(argument))(*argument))
    if wanted is Tensors:
        return Tensors(len(argument), (Handle * len(argument))(*argument))
    if wanted is c_char_p:
        return argument and os.fsencode(argument)
    if wanted is not Handle:
        return wanted(argument)
    if isinstance(argument, list):
        return (type(argument[0]) * len(argument))(*argument) if argument else None
    return ctypes.byref(argument) if isinstance(argument, ctypes.Structure) else argument


class Library:
    def __init__(self):
        self.functions = ctypes.CDLL(str(PATH))
        self.prototypes = prototypes()

    def __getattr__(self, name):
        function = getattr(self.functions, f"ag_{name}")
        function.restype, *parameters = map(type_of, self.prototypes[f"ag_{name}"])

        def call(*arguments):
            assert len(arguments) == len([wanted for wanted in parameters if wanted])
            result = function(*map(to_c, arguments, parameters))
            first = result.values if function.restype is ValuesAndIndices else result
            failed = {Status: bool(first), Handle: not first, ValuesAndIndices: not first}
            if failed.get(function.restype):
                raise EngineError(self.error_message())
            return result.decode(errors="replace") if isinstance(result, bytes) else result

        return call

    @contextlib.contextmanager
    def scope(self):
        self.scope_begin()
        try:
            yield
        finally:
            self.scope_end()
