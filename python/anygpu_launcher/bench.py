"""Starts `anygpu bench`, which needs the doctor's findings, and PyTorch without the aliases."""

import json
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from anygpu_launcher import doctor


def run(models: list[str], rival: str | None, report: Path | None) -> int:
    os.environ.pop("ANYGPU_RUN", None)
    try:
        from anygpu_bench import command

        # The doctor has a process of its own, so that this one holds no memory on a GPU.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            text, is_well = pool.submit(doctor.examine, True).result()
        findings = json.loads(text)
        if not is_well:
            sys.exit(f"anygpu: {findings['error']}")
        path = report or Path(time.strftime("anygpu-bench-%Y%m%d-%H%M%S.md"))
        return command.run(findings, models, rival, path)
    except BrokenProcessPool:
        sys.exit("anygpu: a GPU's driver crashed while the doctor was testing it")
    except (ImportError, OSError) as error:
        sys.exit(f"anygpu: cannot run the benchmark: {error}")
