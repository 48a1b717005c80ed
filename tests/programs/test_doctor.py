"""build/bin/anygpu doctor."""

import json
import os
import re

import pytest
from programs import GPU, ROOT, run

COMMAND = ROOT / "build/bin/anygpu"
ROUTES = ["metal", "cuda", "vulkan", "cpu"]
NO_DRIVER = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], str(ROOT / "absent.json"))
NO_DRIVER["CUDA_VISIBLE_DEVICES"] = ""
WITHOUT_DRIVERS = "metal" if GPU == "metal" else "cpu"  # Metal cannot be taken from a Mac


def doctor(*options, quiet=True, **settings):
    result = run([COMMAND, "doctor", *options], os.environ | settings)
    if quiet:
        assert "anygpu:" not in result.stderr  # the report holds what notices would say
    return result


def examine(**settings):
    result = doctor("--json", **settings)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["default"] else 1)
    return report


def first_of(report, route):
    return next(entry for entry in report["routes"] if entry["route"] == route)


def rows(text):
    """Each label with its paragraph, on one line."""
    unwrapped = re.sub(r"\n {17}", " ", text)
    return [(line[:17].strip(), line[17:]) for line in unwrapped.splitlines()[1:] if line]


@pytest.fixture(scope="module")
def report():
    return examine()


def test_every_route_appears_in_order_of_preference(report):
    assert list(dict.fromkeys(entry["route"] for entry in report["routes"])) == ROUTES
    assert len({tuple(entry) for entry in report["routes"]}) == 1  # all have the same keys


def test_an_unusable_route_says_why_and_has_no_rates(report):
    unusable = [entry for entry in report["routes"] if not entry["ok"]]
    assert unusable  # no machine has both Metal and CUDA
    for entry in unusable:
        assert entry["reason"]
        assert entry["matmul_flops"] is entry["copy_bytes_per_second"] is None


@pytest.mark.parametrize(("route", "device"), [("cpu", "cpu"), (GPU, f"{GPU}:0")])
def test_a_working_device_is_described_and_timed(report, route, device):
    entry = first_of(report, route)
    assert (entry["ok"], entry["device"]) == (True, device)
    assert entry["description"]
    assert entry["memory_bytes"] >= 2**28
    assert "int64" in entry["capabilities"] + entry["switched_off"]
    assert not set(entry["capabilities"]) & set(entry["switched_off"])
    assert 1e7 < entry["copy_bytes_per_second"] < 2e13
    assert 1e7 < entry["matmul_flops"] < 2e14


def test_the_default_is_the_first_device_that_needs_no_asking(report):
    best = next(entry for entry in report["routes"] if entry["ok"] and not entry["only_when_asked"])
    assert (report["default"], report["default_device"]) == (best["route"], best["device"])
    assert (best["reason"], report["error"]) == ("", None)


def test_lavapipe_and_nothing_else_is_used_only_when_asked_for(report):
    for entry in report["routes"]:
        is_software = "llvmpipe" in (entry["description"] or "")
        assert entry["only_when_asked"] == is_software
        assert (f"ANYGPU_DEVICE={entry['device']}" in entry["reason"]) == is_software


def test_the_text_has_the_gpu_beside_the_cpu_and_the_default_that_was_asked_for():
    result = doctor(ANYGPU_DEVICE=GPU)
    assert result.returncode == 0
    assert max(map(len, result.stdout.splitlines())) <= 80
    table = rows(result.stdout)
    labels = [label for label, _ in table]
    gpu = dict(reversed(table[labels.index(f"{GPU}:0") :]))  # the first row of each label
    assert re.fullmatch(r".+, with \d+\.\d GiB", gpu[f"{GPU}:0"])
    assert gpu["capabilities"]
    assert gpu["self-test"].startswith("passed")
    assert re.fullmatch(r"[\d.]+ [GT]B/s \([\d.]+x the CPU\)", gpu["bandwidth"])
    assert re.fullmatch(r"[\d.]+ [GT]FLOP/s \([\d.]+x the CPU\)", gpu["float32 matmul"])
    assert table[-1] == ("default", f"{GPU}:0, as ANYGPU_DEVICE asks")


def test_without_a_driver_the_json_says_what_to_install():
    report = examine(**NO_DRIVER)
    vulkan = first_of(report, "vulkan")
    assert (vulkan["ok"], vulkan["device"], vulkan["description"]) == (False, None, None)
    assert "install" in vulkan["reason"]
    assert report["default"] == WITHOUT_DRIVERS


def test_without_a_driver_the_text_says_what_to_install():
    result = doctor(**NO_DRIVER)
    assert result.returncode == 0
    table = dict(rows(result.stdout))
    assert re.match(r"unusable: .*install", table["vulkan"])
    assert table["default"].startswith(WITHOUT_DRIVERS)


def test_asking_for_an_unusable_route_fails_after_the_whole_report():
    result = doctor(ANYGPU_DEVICE="vulkan", **NO_DRIVER)
    assert result.returncode == 1
    table = dict(rows(result.stdout))
    assert table["default"].startswith("none: ANYGPU_DEVICE: cannot use vulkan")
    assert "GiB" in table["cpu"]


def test_a_cpu_that_cannot_start_is_reported():
    report = examine(ANYGPU_THREADS="many", ANYGPU_DEVICE="cpu", **NO_DRIVER)
    assert "ANYGPU_THREADS" in first_of(report, "cpu")["reason"]
    assert report["default"] is None


@pytest.mark.parametrize(
    ("value", "in_json", "in_text"),
    [
        (b'a"\\\n\x1b\xc3\xa9\xf0\x9f\x98\x80', 'a"\\\n\x1bé😀', 'a"\\ ?é😀'),
        # A stray byte, an overlong form, a surrogate, too high a code, a character cut short.
        (b"\xff\xc0\x80\xed\xa0\x80\xf4\x90\x80\x80\xe2\x82", "\ufffd" * 12, "?" * 12),
    ],
    ids=["unusual", "not UTF-8"],
)
def test_a_bad_device_is_quoted_safely(value, in_json, in_text):
    settings = {"ANYGPU_DEVICE": os.fsdecode(value), **NO_DRIVER}
    report = examine(**settings)
    assert report["default"] is None
    assert f"'{in_json}' is not a device" in report["error"]
    assert first_of(report, "cpu")["ok"]
    assert f"'{in_text}' is not a device" in dict(rows(doctor(**settings).stdout))["default"]


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        ([], "usage"),
        (["walk"], "usage"),
        (["doctor", "--yaml"], "usage"),
        (["doctor", "--json", "more"], "usage"),
        (["run", "a.py"], "pip install"),
    ],
)
def test_mistakes_get_one_line(words, answer):
    result = run([COMMAND, *words], {})
    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(f"anygpu: .*{answer}.*\n", result.stderr)


@pytest.mark.parametrize("words", [["--help"], ["doctor", "-h"]], ids=str)
def test_help(words):
    result = run([COMMAND, *words], {})
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("usage: anygpu doctor [--json] [--thorough] | anygpu tune\n")


@pytest.mark.slow
def test_the_thorough_check_finds_no_fault_in_a_sound_m1(tmp_path):
    """On Linux, that is the double."""
    double = {"LD_LIBRARY_PATH": str(ROOT / "build/metal_double")}
    settings = {"ANYGPU_DEVICE": "metal", "ANYGPU_PROFILES": str(tmp_path)}
    command = [COMMAND, "doctor", "--thorough", "--json"]
    result = run(command, os.environ | double | settings, timeout=1200)
    report = json.loads(result.stdout)
    assert (result.returncode, first_of(report, "metal")["forms_switched_off"]) == (0, [])
    assert report["forms_checked"] > 200
    assert not list(tmp_path.iterdir())
