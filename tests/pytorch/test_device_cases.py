"""Behaviour beyond single operators that PyTorch devices get wrong."""

import warnings
from pathlib import Path

import pytest
from conformance import compare, load_cases
from oracle import DEVICE

with warnings.catch_warnings():  # the file turns them off
    CASES = load_cases(Path(__file__).with_name("device_cases.py"))

FALLING_BACK = {"tensors_of_many_dimensions"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_case(name, fallbacks):
    compare(CASES[name], DEVICE)
    assert name in FALLING_BACK or not fallbacks()
