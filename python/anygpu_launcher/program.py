"""Turns the launcher's words into a command, and becomes it."""

import importlib.machinery
import importlib.util
import os
import shutil
import signal
import sys
import sysconfig
from pathlib import Path
from typing import NoReturn

PYTHON_SUFFIXES = ".py", ".pyc", ".pyw", ".pyz", ".zip"


class UnusableError(Exception):
    """Its arguments are the exit status and the reason."""


def _this_python() -> list[str]:
    """With the options, such as -u, that came before the launcher's name."""
    if importlib.util.find_spec("torch") is None:
        raise UnusableError(1, "PyTorch is not installed; install it with `pip install torch`")
    options = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    return [sys.executable, *(option for option in options if option != "-m")]


def for_module(words: list[str]) -> list[str]:
    top = words[0].partition(".")[0]  # looking further would import it
    is_here = top and importlib.machinery.PathFinder.find_spec(top, [str(Path.cwd())])
    if not is_here and not (top and importlib.util.find_spec(top)):
        raise UnusableError(1, f"there is no module named {words[0]}")
    return [*_this_python(), "-m", *words]


def _is_for_python(file: Path) -> bool:
    if file.suffix in PYTHON_SUFFIXES:
        return True
    with file.open("rb") as contents:
        first_line = contents.readline(512)
    if first_line.startswith(b"#!"):
        return b"python" in first_line and not os.access(file, os.X_OK)
    return not os.access(file, os.X_OK)


def for_name(words: list[str]) -> list[str]:
    """A file comes first, then the shell's commands, then this Python's own."""
    path = Path(words[0])
    if path.is_file() and not _is_for_python(path):
        return [str(path.absolute()), *words[1:]]
    if (path.exists() and not path.is_dir()) or (path / "__main__.py").exists():
        return [*_this_python(), *words]
    found = shutil.which(words[0]) or shutil.which(words[0], path=sysconfig.get_path("scripts"))
    if not found:
        raise UnusableError(2, f"cannot open {words[0]}: there is no such file or command")
    return [found, *words[1:]]


def become(command: list[str]) -> NoReturn:
    """No launcher stays between the program and its terminal, its signals or its exit status."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, which would be inherited
        signal.signal(number, signal.SIG_DFL)
    os.execv(command[0], command)
