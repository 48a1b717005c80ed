"""The `anygpu` command line."""

import argparse
import os
import sys
from pathlib import Path
from typing import NoReturn

from anygpu_launcher import doctor, engine, program
from anygpu_launcher.settings import Settings, is_check_asked_for

USAGE = (
    "anygpu run [--as cuda|mps] [--default-device] [--check] [--profile]"
    " (COMMAND | SCRIPT | -m MODULE) [ARGUMENT ...]"
)
DOCTOR_USAGE = "anygpu doctor [--json] [--thorough]"
TUNE_USAGE = "anygpu tune"
BENCH_USAGE = "anygpu bench [--against mps|cuda|xpu|cpu] [--report FILE] [MODEL ...]"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"anygpu: {message}\n")


def _parser() -> _Parser:
    parser = _Parser(
        prog="anygpu",
        usage="\n       ".join([USAGE, DOCTOR_USAGE, TUNE_USAGE, BENCH_USAGE]),
        description="PyTorch on whatever GPU is here.",
    )
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )

    def add_command(usage: str, purpose: str) -> _Parser:
        return commands.add_parser(
            usage.split()[1], usage=usage, help=purpose, description=purpose, allow_abbrev=False
        )

    run = add_command(
        USAGE, "run a program in which PyTorch's GPU is this machine's, whatever its make"
    )
    run.add_argument(
        "--as", dest="identity", choices=("cuda", "mps"),
        help="what the GPU says it is (default: cuda, unless the program knows only mps)",
    )  # fmt: skip
    run.add_argument(
        "--default-device", action="store_true", help="put new tensors on the GPU without .to()"
    )
    run.add_argument("--check", action="store_true", help="compare each operator with the CPU")
    run.add_argument("--profile", action="store_true", help="end with the slowest kernels")
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module, by its name")
    run.add_argument(
        "words", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program and its arguments"
    )
    examine = add_command(DOCTOR_USAGE, "test and time each device, and show which is the default")
    examine.add_argument("--json", action="store_true", help="print the report as JSON")
    examine.add_argument(
        "--thorough", action="store_true",
        help="first compare the default's kernels with the CPU, and switch off the wrong ones",
    )  # fmt: skip
    add_command(TUNE_USAGE, "find the fastest kernels for the default GPU, in about two minutes")
    timing = add_command(BENCH_USAGE, "time a few models beside PyTorch, and write a report")
    timing.add_argument(
        "--against", choices=("mps", "cuda", "xpu", "cpu"),
        help="PyTorch's device (default: the first of these that it has)",
    )  # fmt: skip
    timing.add_argument("--report", type=Path, metavar="FILE", help="default: a new file here")
    timing.add_argument("models", nargs="*", metavar="MODEL", help="a name, or the start of one")
    return parser


def _exit_with(report: bytes, is_well: bool) -> NoReturn:
    sys.stdout.buffer.write(report)
    sys.exit(0 if is_well else 1)


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if options.command == "doctor":
        _exit_with(*doctor.examine(options.json, options.thorough))
    if options.command == "tune":
        _exit_with(*doctor.tune())
    if options.command == "bench":
        from anygpu_launcher import bench  # whose imports would slow every run's start

        sys.exit(bench.run(options.models, options.against, options.report))
    words = options.words[1:] if options.words[:1] == ["--"] else options.words
    if not words:
        parser.error(f"there is nothing to run; usage: {USAGE}")
    try:
        command = (program.for_module if options.is_module else program.for_name)(words)
        if options.check:
            os.environ["ANYGPU_CHECK"] = "1"
        is_check_asked_for()
        engine.check_settings()
        Settings(options.identity, options.default_device, True, options.profile).pass_on()
        program.become(command)
    except program.UnusableError as error:
        parser.exit(error.args[0], f"anygpu: {error.args[1]}\n")
    except RuntimeError as error:
        sys.exit(str(error))
    except OSError as error:
        parser.exit(126, f"anygpu: cannot run {words[0]}: {error.strerror}\n")
