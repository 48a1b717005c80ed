"""Runs a script or a module in this process, as `python` itself would."""

import builtins
import pkgutil
import runpy
import shutil
import sys
import sysconfig
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType


def _is_folder_or_archive(name: str) -> bool:
    return pkgutil.get_importer(name) is not None


def find(name: str) -> str:
    """A name that is no file may be one of this Python's commands, such as torchrun."""
    if Path(name).exists() or Path(name).name != name:
        return name
    command = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if not command:
        return name
    with Path(command).open("rb") as file:
        head = file.read(512)
    return command if head.startswith(b"#!") and b"python" in head else name


def set_path_and_arguments(words: list[str], is_module: bool) -> None:
    # runpy fills in the module's file once it has found it.
    sys.argv = ["-m", *words[1:]] if is_module else list(words)
    # Unless told not to, Python has put the launcher's own folder first.
    adds_folder = not (sys.flags.isolated or getattr(sys.flags, "safe_path", False))
    if adds_folder:
        del sys.path[0]
    if not is_module and _is_folder_or_archive(words[0]):
        sys.path.insert(0, str(Path(words[0]).absolute()))
    elif adds_folder:
        sys.path.insert(0, str(Path.cwd() if is_module else Path(words[0]).resolve().parent))


def _hide_launcher_frames(traceback: TracebackType | None) -> None:
    """Have Python report the exception that is on its way out with `traceback` as its own."""
    report = sys.excepthook

    def report_shortened(kind: type[BaseException], error: BaseException, _: object) -> None:
        sys.excepthook = report
        report(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = report_shortened


def run(name: str, is_module: bool) -> None:
    """Exceptions pass through, so that the exit status is Python's own, even for Ctrl-C."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    # runpy's public functions put the old `__main__` back when the code ends, which is too soon for
    # threads and exit handlers.
    run_as_main = vars(runpy)["_run_module_as_main"]
    try:
        if is_module:
            run_as_main(name)
        elif _is_folder_or_archive(name):
            run_as_main("__main__", alter_argv=False)
        else:
            file = str(Path(name).absolute())
            loader = SourceFileLoader("__main__", file)
            vars(main).update(__file__=file, __cached__=None, __loader__=loader)
            exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(main))
    except SystemExit:
        raise
    except BaseException as error:
        _hide_launcher_frames(error.__traceback__ and error.__traceback__.tb_next)
        raise
