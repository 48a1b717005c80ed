"""Compile the kernels of real models with Mesa's drivers, for GPUs that are not here.

Mesa's no-op devices let its real drivers open a recorded GPU, so anygpu chooses its tiles as it
would there. For each kernel this prints the registers of a thread, how many of them spill, and how
many waves a SIMD unit holds; for the M1, how many SIMD-groups a core holds. On Radeons it adds the
multiply-adds' share of the main loop's instructions. Nothing runs, so this shows neither speed nor
correctness, and the M1's figures are from Mesa's compiler and not from Apple's.

The exit status is 1 if a kernel spills, fails to compile, or leaves a SIMD unit a single wave.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
LIBRARIES = BUILD / "mesa/usr/lib/x86_64-linux-gnu"
RADEONS = {"polaris": "polaris10", "rdna2": "navi21", "rdna3": "navi31"}
GPUS = [*RADEONS, "m1"]
FEWEST_WAVES = 2
MULTIPLY_ADD = re.compile(r"v_(dual_)?(fma|fmac|mac|mad)(_mix|ak|mk)?_f32|v_wmma|v_(dual_)?dot2")


@dataclass
class Kernel:
    layer: str
    form: str
    registers: int
    spills: int
    waves: int
    share: float | None = None

    def is_sound(self):
        return self.spills == 0 and self.waves >= FEWEST_WAVES

    def __str__(self):
        share = "" if self.share is None else f"{self.share:.0%}"
        figures = f"{self.registers:9} {self.spills:6} {self.waves:5} {share:>13}"
        return f"{self.layer:24} {self.form:42} {figures}"


def driver_output(gpu, layers):
    driver, shim = ("radeon", "amdgpu") if gpu in RADEONS else ("asahi", "asahi")
    settings = {
        "VK_DRIVER_FILES": str(BUILD / f"mesa/usr/share/vulkan/icd.d/{driver}_icd.json"),
        "VK_LOADER_LAYERS_DISABLE": "~all~",
        "AMDGPU_GPU_ID": RADEONS.get(gpu, ""),
        "RADV_DEBUG": "shaderstats,cs,asm",
        "AGX_MESA_DEBUG": "shaderdb",
        "MESA_SHADER_CACHE_DISABLE": "true",
        "ANYGPU_CACHE": str(BUILD / "cache"),
        "ANYGPU_PROFILES": str(BUILD / "profiles"),
        "ANYGPU_FALLBACK": "error",
    }
    # The drivers are newer than this system's C library may be, so they bring their own.
    command = [LIBRARIES / "ld-linux-x86-64.so.2", "--library-path", ".", "--preload"]
    command += [f"lib{shim}_noop_drm_shim.so", BUILD / "bin/kernel_report_models", *layers]
    run = subprocess.run(
        command,
        cwd=LIBRARIES,  # the loader would split a path at a space or a colon
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if run.returncode != 0:
        sys.exit(f"{gpu}: the models did not compile.\n{run.stdout[-1000:]}")
    return run.stdout


def main_loop_share(listing):
    """The main loop is the shortest that has nearly as many multiply-adds as any."""
    instructions, labels, loops = [], {}, []
    for line in listing.splitlines():
        if label := re.fullmatch(r"(BB\d+):", line):
            labels[label[1]] = len(instructions)
        elif line.startswith("\t"):
            instructions += [half.strip() for half in line.split(";")[0].split("::")]
            if (jump := re.search(r"branch\w* (BB\d+)", line)) and jump[1] in labels:
                loop = instructions[labels[jump[1]] :]
                loops.append((len(loop), sum(bool(MULTIPLY_ADD.match(x)) for x in loop)))
    most = max((products for _, products in loops), default=0)
    if most == 0:
        return None
    length, products = min(loop for loop in loops if loop[1] >= 0.9 * most)
    return products / length


def read_kernel(gpu, text):
    def figure(pattern):
        return int(re.search(pattern, text, re.MULTILINE)[1])

    layer, form = text.partition("\n")[0].split(" | ")
    multiplies = "0x0x0" not in form
    form = form.replace(" 0x0x0", "").replace("x0", "").lower()
    if gpu not in RADEONS:  # it counts registers in halves
        registers, groups = (figure(r"(\d+) gprs") + 1) // 2, figure(r"(\d+) threads") // 32
        return Kernel(layer, form, registers, figure(r"(\d+):\d+ spills"), groups)
    spills = max(figure(r"^Spilled VGPRs: (\d+)"), figure(r"^Scratch size: (\d+)") // 256)
    share = main_loop_share(text) if multiplies and "units" not in form else None
    waves = figure(r"^Subgroups per SIMD: (\d+)")
    return Kernel(layer, form, figure(r"^VGPRs: (\d+)"), spills, waves, share)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--gpus", nargs="+", choices=GPUS, default=GPUS)
    parser.add_argument("--layers", nargs="+", default=[], help="as models.c names them")
    parser.add_argument("--brief", action="store_true", help="list only the kernels at fault")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(2) as pool:
        outputs = pool.map(lambda gpu: driver_output(gpu, arguments.layers), arguments.gpus)
    faults = 0
    for gpu, output in zip(arguments.gpus, outputs, strict=True):
        kernels = [read_kernel(gpu, text) for text in output.split("\nkernel: ")[1:]]
        unsound = [kernel for kernel in kernels if not kernel.is_sound()]
        if not kernels:
            sys.exit(f"{gpu}: no kernel was compiled")
        title = f"{gpu}: {len(kernels)} kernels, {len(unsound)} at fault"
        print(f"{title:67} registers spills waves multiply-adds")
        print(*(unsound if arguments.brief else kernels), "", sep="\n")
        faults += len(unsound)
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
