"""What the doctor says of faulty drivers, which the double of tests/metal plays."""

import json

import pytest
from programs import ROOT
from test_doctor import NO_DRIVER, doctor, examine, first_of, rows

DOUBLE = ROOT / "build/metal_double"

pytestmark = pytest.mark.skipif(not DOUBLE.exists(), reason="the double is for x86-64 Linux")


def on(mac):
    return NO_DRIVER | {"LD_LIBRARY_PATH": str(DOUBLE), "METAL_DOUBLE": mac}


def test_a_capability_that_fails_is_shown_as_switched_off():
    metal = first_of(examine(**on("m1,wrong_halves")), "metal")
    assert metal["ok"]
    assert "float16 conversion" in metal["switched_off"]
    assert "float16 conversion" not in metal["capabilities"]
    table = dict(rows(doctor(**on("m1,wrong_halves")).stdout))
    assert "switched off: float16 conversion" in table["self-test"]
    assert table["default"] == "metal:0"


def test_each_gpu_that_is_passed_over_is_explained_once():
    result = doctor(**on("radeon,wrong_kernels"))
    assert (result.returncode, result.stderr) == (0, "")
    table = dict(rows(result.stdout))
    assert table["metal:0"].startswith("unusable: AMD Radeon Pro 555 gets")
    assert table["metal:1"].startswith("unusable: Intel(R) HD Graphics 630 gets")
    assert table["default"] == "cpu"


def test_the_cpus_rate_is_not_passed_off_as_the_gpus():
    result = doctor("--json", quiet=False, METAL_DOUBLE_REFUSE="RIGHT_IS_VECTOR 1", **on("m1"))
    report = json.loads(result.stdout)
    metal = first_of(report, "metal")
    assert (metal["ok"], metal["matmul_flops"]) == (False, None)
    assert (result.returncode, report["default"]) == (1, "metal")  # programs would still get it
    assert "which the CPU ran instead" in report["error"]
    assert "a kernel did not compile" in result.stderr
