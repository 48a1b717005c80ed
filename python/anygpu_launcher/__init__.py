"""The `anygpu` command.

It lives outside the package `anygpu`, since importing that loads PyTorch and may build the shim,
which help and mistakes should not wait for.
"""

import argparse
import importlib.util
import os
import sys
from pathlib import Path
from typing import NoReturn

from anygpu_launcher import doctor, profile, program

USAGE = "anygpu run [--default-device] [--check] [--profile] (SCRIPT | -m MODULE) [ARGUMENT ...]"
DOCTOR_USAGE = "anygpu doctor [--json]"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"anygpu: {message}\n")


def _parser() -> _Parser:
    parser = _Parser(
        prog="anygpu",
        usage=f"{USAGE}\n       {DOCTOR_USAGE}",
        description="PyTorch on whatever GPU is here.",
    )
    purpose = 'run a Python program in which "cuda" and "mps" mean this machine\'s GPU'
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )
    run = commands.add_parser(
        "run", usage=USAGE, help=purpose, description=purpose, allow_abbrev=False
    )
    run.add_argument(
        "--default-device", action="store_true", help="put new tensors on the GPU without .to()"
    )
    run.add_argument("--check", action="store_true", help="compare each operator with the CPU")
    run.add_argument("--profile", action="store_true", help="end with the slowest kernels")
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module, by its name")
    run.add_argument(
        "words", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the program and its arguments"
    )
    purpose = "test and time each device, and show which is the default"
    examine = commands.add_parser(
        "doctor", usage=DOCTOR_USAGE, help=purpose, description=purpose, allow_abbrev=False
    )
    examine.add_argument("--json", action="store_true", help="print the report as JSON")
    return parser


def _check(parser: _Parser, name: str, is_module: bool) -> None:
    if is_module:
        # Looking further than the top package would import it, before the aliases are there.
        top = name.partition(".")[0]
        if not top or importlib.util.find_spec(top) is None:
            parser.exit(1, f"anygpu: there is no module named {name}\n")
    elif not Path(name).exists():
        parser.error(f"cannot open {name}: there is no such file")
    if importlib.util.find_spec("torch") is None:
        parser.exit(1, "anygpu: PyTorch is not installed; install it with `pip install torch`\n")


def _start(default_device: bool, profiles: bool) -> None:
    trace = profile.begin() if profiles else None
    try:
        import anygpu

        anygpu.activate(default_device)
        from anygpu import _libraries, _workers

        from anygpu_launcher import report

        options = ["--default-device"] * default_device + ["--profile"] * profiles
        _workers.launch_ranks_with(options)
        _libraries.launch_children_with(options)
        _workers.take_own_gpu()
        report.begin(trace)
    except (ImportError, RuntimeError) as error:
        sys.exit(str(error))


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if options.command == "doctor":
        sys.exit(doctor.run(options.json))
    words = options.words[1:] if options.words[:1] == ["--"] else options.words
    if not words:
        parser.error(f"there is nothing to run; usage: {USAGE}")
    if not options.is_module:
        words[0] = program.find(words[0])
    program.set_path_and_arguments(words, options.is_module)
    _check(parser, words[0], options.is_module)
    if options.check:
        os.environ["ANYGPU_CHECK"] = "1"  # which workers inherit
    _start(options.default_device, options.profile)
    program.run(words[0], options.is_module)
