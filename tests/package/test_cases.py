"""Runs each file of cases/ in a process of its own, since nothing they switch on can be undone."""

from pathlib import Path

import pytest

from routes import GPU

CASES = Path(__file__).parent / "cases"
PYTEST = ["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]


def assert_passed(result):
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.usefixtures("shim")
def test_the_module(python):
    assert_passed(python(*PYTEST, CASES / "plain_import.py"))


@pytest.mark.parametrize("identity", ["cuda", "mps"])
@pytest.mark.parametrize("route", ["cpu", pytest.param(GPU, marks=pytest.mark.slow)])
def test_the_aliases(launch, route, identity):
    files = [*[CASES / "public_names.py"] * (route == "cpu"), CASES / "aliased.py"]
    assert_passed(launch("--as", identity, *PYTEST, *files, ANYGPU_DEVICE=route, IDENTITY=identity))


@pytest.mark.slow
@pytest.mark.parametrize("route", ["cpu", GPU])
def test_what_a_real_card_does(launch, route):
    result = launch(CASES / "alias_cases.py", ANYGPU_DEVICE=route, timeout=1800)
    assert_passed(result)
    assert result.stdout.endswith(" passed, 0 failed\n"), result.stdout


def test_the_default_device(launch):
    assert_passed(launch("--default-device", *PYTEST, CASES / "default_device.py"))


def test_the_check(launch):
    assert_passed(launch("--check", *PYTEST, CASES / "checked.py"))


def test_several_devices(launch):
    assert_passed(launch(*PYTEST, CASES / "several_devices.py", ANYGPU_DEVICE=f"cpu,{GPU}"))


@pytest.mark.parametrize("route", ["cpu", pytest.param(GPU, marks=pytest.mark.slow)])
def test_the_tools(launch, route):
    assert_passed(launch(*PYTEST, CASES / "tools.py", ANYGPU_DEVICE=route))


@pytest.mark.parametrize(
    ("route", "marks"),
    [
        ("cpu", "not slow"),
        pytest.param("cpu", "slow", marks=pytest.mark.slow),
        pytest.param(GPU, "not slow", marks=pytest.mark.slow),
    ],
)
def test_other_libraries(launch, route, marks):
    files = [CASES / name for name in ("libraries.py", "diffusion.py", "pretrained.py")]
    settings = {"ANYGPU_DEVICE": route, "ANYGPU_FALLBACK": "error"}
    result = launch(*PYTEST, "-rs", "-m", marks, *files, timeout=1800, **settings)
    assert_passed(result)
    if skipped := [line for line in result.stdout.splitlines() if line.startswith("SKIPPED")]:
        pytest.skip(f"the rest passed, but: {skipped}")
