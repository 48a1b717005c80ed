"""Time anygpu, and print its figures beside PyTorch's, with each ratio and its target.

ANYGPU_DEVICE chooses the GPU, and ANYGPU_THREADS the CPU threads of both sides. Without a GPU
there are only cpu rows, and without PyTorch only anygpu's figures.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from running import (
    HERE,
    Command,
    Figures,
    has_modules,
    pytorch_step_ms,
    run,
    run_for_json,
    thread_limits,
)
from table import Row, print_table

SOFTWARE_GPUS = re.compile("llvmpipe|lavapipe|swiftshader", re.IGNORECASE)


def probe_device(mnist: Command, **settings: str) -> tuple[str, str]:
    """Return the name and description of the device that mnist announces, without training."""
    environment = os.environ | settings
    with subprocess.Popen(mnist, stdout=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stdout
        announced = re.match(r"Training on (\S+) \((.*)\)", process.stdout.readline())
        process.kill()
    if not announced:
        sys.exit(1)  # mnist has said why
    return announced[1], announced[2]


def measure_pytorch(threads: str, with_gpu: bool) -> Figures:
    if not has_modules("PyTorch", "torch"):
        return {}
    figures = {"cpu_ms": pytorch_step_ms("mnist_cnn", "cpu", **thread_limits(threads))}
    if with_gpu and (rates := json.loads(run([sys.executable, HERE / "pytorch_rates.py"])[0])):
        figures |= rates
        figures["graph_ms"] = pytorch_step_ms("mnist_cnn", "cuda", "graph")
        figures["eager_ms"] = pytorch_step_ms("mnist_cnn", "cuda")
    return figures


def training_rows(run: Figures) -> Iterator[Row]:
    route = run["route"]
    yield Row(f"{route} accuracy, %", run["accuracy"])
    yield Row(f"{route} kernels a step", run["kernels_per_step"], target=("<=", 30))
    for key in ("compiles_after_first_epoch", "driver_allocations_after_first_epoch"):
        yield Row(f"{route} {key.replace('_', ' ')}", run[key], target=("<=", 0))


def cpu_rows(run: Figures, pytorch: Figures) -> Iterator[Row]:
    yield Row("cpu step, ms", run["step_ms"], pytorch.get("cpu_ms"), ("<=", 0.5), True)
    yield from training_rows(run)
    yield Row("cpu peak resident memory, MB", run["peak_megabytes"], target=("<", 300))


def gpu_rows(run: Figures, speed: Figures, pytorch: Figures) -> Iterator[Row]:
    route, step = run["route"], run["step_ms"]
    matmul, copy = "matmul_teraflops", "copy_gigabytes_per_second"
    yield Row(f"{route} step against a CUDA graph, ms", step, pytorch.get("graph_ms"),
              ("<=", 0.75), True)  # fmt: skip
    if "eager_ms" in pytorch:
        yield Row(f"{route} step against eager CUDA, ms", step, pytorch["eager_ms"])
    yield from training_rows(run)
    yield Row(f"{route} float32 matmul 4096, TFLOP/s", speed[matmul], pytorch.get(matmul),
              (">=", 0.75), True)  # fmt: skip
    yield Row(f"{route} copy, GB/s", speed[copy], pytorch.get(copy))
    yield Row(f"{route} chain against the faster copy, GB/s", speed["chain_gigabytes_per_second"],
              max(speed[copy], pytorch.get(copy, 0)), (">=", 0.8), True)  # fmt: skip
    yield Row(f"{route} kernels a chain", speed["chain_kernels"])


def host_rows(speed: Figures) -> Iterator[Row]:
    name = f"{speed['route']} host cost an operator"
    yield Row(f"{name}, cached plan, us", speed["operator_microseconds"])
    yield Row(f"{name}, new plan, us", speed["unplanned_operator_microseconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of mnist and speed")
    parser.add_argument("--data", required=True, help="the folder of MNIST's files")
    parser.add_argument("--epochs", type=int, default=10, help="at least 2 (default 10)")
    arguments = parser.parse_args()
    programs = arguments.bin.resolve()
    if arguments.epochs < 2:
        sys.exit("compare.py: --epochs must be at least 2, because the first is not timed")
    if not all((programs / name).is_file() for name in ("mnist", "speed")):
        sys.exit(f"compare.py: mnist and speed are not in '{arguments.bin}'; run make")
    mnist = [programs / "mnist", "--data", arguments.data, "--epochs", str(arguments.epochs)]

    _, processor = probe_device(mnist, ANYGPU_DEVICE="cpu")
    device, description = probe_device(mnist)
    with_gpu = device != "cpu" and not SOFTWARE_GPUS.search(description)
    print(f"cpu: {processor}", f"{device}: {description}" if with_gpu else "no GPU", sep="\n")

    cpu_run = run_for_json(mnist, ANYGPU_DEVICE="cpu")
    gpu_run = run_for_json(mnist, ANYGPU_DEVICE=device) if with_gpu else None
    speed = json.loads(run([programs / "speed"], ANYGPU_DEVICE=device if with_gpu else "cpu")[0])
    pytorch = measure_pytorch(threads=processor.split()[0], with_gpu=with_gpu)

    on_gpu = gpu_rows(gpu_run, speed, pytorch) if gpu_run else ()
    print_table([*on_gpu, *cpu_rows(cpu_run, pytorch), *host_rows(speed)])


if __name__ == "__main__":
    main()
