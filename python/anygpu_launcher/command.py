"""The `anygpu` command line."""

import argparse
import os
import sys
from typing import NoReturn

from anygpu_launcher import doctor, engine, program
from anygpu_launcher.settings import Settings, is_check_asked_for

USAGE = (
    "anygpu run [--as cuda|mps] [--default-device] [--check] [--profile]"
    " (COMMAND | SCRIPT | -m MODULE) [ARGUMENT ...]"
)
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
    purpose = "run a program in which PyTorch's GPU is this machine's, whatever its make"
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )
    run = commands.add_parser(
        "run", usage=USAGE, help=purpose, description=purpose, allow_abbrev=False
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
    purpose = "test and time each device, and show which is the default"
    examine = commands.add_parser(
        "doctor", usage=DOCTOR_USAGE, help=purpose, description=purpose, allow_abbrev=False
    )
    examine.add_argument("--json", action="store_true", help="print the report as JSON")
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if options.command == "doctor":
        sys.exit(doctor.run(options.json))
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
