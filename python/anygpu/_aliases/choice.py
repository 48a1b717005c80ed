"""Chooses the identity: "cuda", unless the program is written for MPS alone.

Both kinds of program may begin by asking whether MPS is there, so only their source tells them
apart. Installed libraries know every device, and have no say.
"""

import ast
import enum
import inspect
import linecache
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import torch
from anygpu_launcher.settings import Settings

from anygpu import _identity, _native

# Scripts for any device have these lines, which do no harm where there is no such device.
INCIDENTAL = re.compile(r"(manual_)?seed(_all)?|empty_cache|synchronize|matmul")
DEVICE = re.compile(r"(?:--?[\w-]+=)?(cuda|mps)(:\d*)?")
# What a build without CUDA says of it, for programs that parse the version.
CUDA_VERSION = "12.8"


class Sign(enum.Enum):
    """What a program does. The first that is found decides."""

    USES_CUDA = "cuda", True
    USES_MPS = "mps", True
    ASKS_FOR_CUDA = "cuda", False
    ASKS_FOR_MPS = "mps", False


_signs: set[Sign] = set()
_files_read: set[str] = set()
_is_settled = False


def _signs_in(tree: ast.AST) -> Iterator[Sign]:
    passed_over: set[ast.AST] = set()
    for node in ast.walk(tree):  # parents first
        if node in passed_over:
            continue
        match node:
            case ast.Compare(left, _, others):  # which only reacts to a choice
                passed_over |= {each for each in (left, *others) if isinstance(each, ast.Constant)}
            case ast.Attribute(ast.Attribute(_, "cuda" | "mps" as name) as module, member):
                passed_over.add(module)
                if not INCIDENTAL.fullmatch(member):
                    yield Sign((name, member not in ("is_available", "is_built")))
            case ast.Attribute(_, "cuda" | "mps" as name) | ast.alias("cuda" | "mps" as name):
                yield Sign((name, True))
            case ast.Constant(str(text)) if named := DEVICE.fullmatch(text):
                yield Sign((named[1], True))


def _is_library(file: str) -> bool:
    installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return installed or file.startswith((sysconfig.get_path("stdlib"), "<frozen"))


def _imported_files(tree: ast.AST, file: str) -> Iterator[Path]:
    """Yield where the program's own modules would be, which it may not have reached yet."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(aliases):
                folder, modules = Path(sys.path[0]), [alias.name for alias in aliases]
            case ast.ImportFrom(package, aliases, level):
                folder = Path(file, *[".."] * level).resolve() if level else Path(sys.path[0])
                modules = [package or "", *(f"{package or ''}.{alias.name}" for alias in aliases)]
            case _:
                continue
        for module in modules:
            path = folder.joinpath(*module.split("."))
            yield from (Path(f"{path}.py"), path / "__init__.py")


def _read(file: str, source: str = "") -> None:
    sources = [(file, source)]
    while sources and Sign.USES_CUDA not in _signs:
        file, source = sources.pop()
        if file in _files_read or _is_library(file):
            continue
        _files_read.add(file)
        try:
            # linecache also has the cells of a notebook.
            tree = ast.parse(source or "".join(linecache.getlines(file)))
        except (SyntaxError, ValueError):
            continue
        _signs.update(_signs_in(tree))
        sources += [(str(path), "") for path in _imported_files(tree, file) if path.is_file()]


def _assume(identity: str) -> None:
    _identity.name = identity
    Settings.inherited().changed(parents_identity=identity).pass_on()
    torch.get_device_module.cache_clear()
    if identity == "cuda":
        torch.version.cuda, torch.version.hip = torch.version.cuda or CUDA_VERSION, None


def _decide() -> None:
    global _is_settled
    sign = next((sign for sign in Sign if sign in _signs), None)
    identity, _is_settled = sign.value if sign else (Settings.inherited().parents_identity, False)
    _assume(identity)


def make(identity: str | None) -> None:
    global _is_settled
    asked = [named[1] for word in sys.argv[1:] if (named := DEVICE.fullmatch(word))]
    if identity or (asked and not _is_settled):
        _is_settled = True
        _assume(identity or asked[0])
    elif not _is_settled:
        if sys.argv[:1] == ["-c"]:
            _read("<string>", sys.orig_argv[-len(sys.argv)])
        elif main := getattr(sys.modules.get("__main__"), "__file__", None):
            _read(main)
        _decide()


def is_now(identity: str) -> bool:
    """Answer whether there is such a device. A notebook's source is known only once it asks."""
    if not _is_settled and not torch.compiler.is_compiling():
        frame = inspect.currentframe()
        while frame and str(frame.f_globals.get("__name__")).partition(".")[0] == "anygpu":
            frame = frame.f_back
        file = frame.f_code.co_filename if frame else ""
        if file not in _files_read and not _is_library(file) and not _native.open_indices():
            _read(file)
            _decide()
    return _identity.name == identity
