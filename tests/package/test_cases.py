"""Runs each file of cases/ in a process of its own, since nothing they switch on can be undone."""

import sys
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"
GPU = "metal" if sys.platform == "darwin" else "vulkan"
PYTEST = ["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]


def assert_passed(result):
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.usefixtures("shim")
def test_the_module(python):
    assert_passed(python(*PYTEST, CASES / "plain_import.py"))


@pytest.mark.parametrize("route", ["cpu", pytest.param(GPU, marks=pytest.mark.slow)])
def test_the_aliases(launch, route):
    assert_passed(launch(*PYTEST, CASES / "aliased.py", ANYGPU_DEVICE=route))


def test_the_default_device(launch):
    assert_passed(launch("--default-device", *PYTEST, CASES / "default_device.py"))


def test_the_check(launch):
    assert_passed(launch("--check", *PYTEST, CASES / "checked.py"))
