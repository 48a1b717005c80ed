"""What scripts/test_arm.sh builds for 64-bit Arm, under an emulator."""

import os
import subprocess
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[2] / "build/cross/aarch64-linux-gnu/bin"
EMULATOR = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]


def emulate(program, folder, **settings):
    return subprocess.run(
        [*EMULATOR, PROGRAMS / program],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "ANYGPU_DEVICE": "cpu"} | settings,
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_a_build_without_vulkan_says_what_to_install(tmp_path):
    result = emulate("test_printing", tmp_path, ANYGPU_DEVICE="vulkan")
    assert result.returncode == 1
    assert "this build lacks the Vulkan route; install glslang-dev" in result.stderr


def test_the_stand_in_for_cmocka_fails_a_suite_whose_test_fails(tmp_path):
    result = emulate("test_disk_cache", tmp_path)
    assert "nothing was compiled; this suite is for a GPU" in result.stderr
    assert "FAILED  a_cache_that_cannot_be_written_is_no_failure" in result.stdout
    assert result.returncode == 1
