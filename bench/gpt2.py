"""Time the GPT-2 example's model, with random weights, beside transformers'.

ANYGPU_DEVICE chooses the GPU, and ANYGPU_THREADS the CPU threads of both sides.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from running import HERE, has_modules, pytorch_has_cuda, pytorch_step_ms, run, thread_limits
from table import Row, print_table

WEIGHT_MEGABYTES = 124_439_808 * 4 / 1e6
GPU_CASES = [
    ("64 tokens against a CUDA graph", [], "gpt2_generate", "graph", {"cuda": 0.8, "vulkan": 1.2}),
    ("training step against torch.compile", ["--train"], "gpt2_train", "compile", {"cuda": 1.15}),
]


def cpu_rows(program: Path, compares: bool) -> Iterator[Row]:
    threads = os.environ.get("ANYGPU_THREADS") or str(os.cpu_count())
    output, megabytes = run(
        [program, "--float32", "--steps", "1"], ANYGPU_DEVICE="cpu", ANYGPU_THREADS=threads
    )
    theirs = None
    if compares:
        timer = HERE / "gpt2_transformers.py"
        theirs = float(run([sys.executable, timer], **thread_limits(threads))[0])
    ours = json.loads(output)["step_ms"]
    yield Row(f"cpu, {threads} threads: 64 tokens, ms", ours, theirs, ("<=", 0.85), True)
    yield Row("cpu peak memory, in weights", megabytes / WEIGHT_MEGABYTES, target=("<=", 1.3))


def gpu_rows(program: Path, route: str, compares: bool) -> Iterator[Row]:
    for name, flags, workload, mode, targets in GPU_CASES:
        ours = json.loads(run([program, *flags])[0])["step_ms"]
        theirs = pytorch_step_ms(workload, "cuda", mode) if compares else None
        target = ("<=", targets[route]) if route in targets else None
        yield Row(f"{route} {name}, ms", ours, theirs, target, True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of gpt2_speed")
    programs = parser.parse_args().bin.resolve()
    program = programs / "gpt2_speed"
    if not program.is_file():
        sys.exit(f"gpt2.py: gpt2_speed is not in '{programs}'; run make")
    route = json.loads(run([programs / "anygpu", "doctor", "--json"])[0])["default"]
    compares = has_modules("transformers", "torch", "transformers")
    rows = list(cpu_rows(program, compares))
    if route != "cpu":
        rows += gpu_rows(program, route, compares and pytorch_has_cuda())
    print_table(rows)


if __name__ == "__main__":
    main()
