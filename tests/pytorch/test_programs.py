"""Random programs, in step with PyTorch's CPU and then fused. See programs.py."""

import random

import pytest
from programs import Invalid, Writer, disagreement, minimised
from seed import SEED

ELEMENTS, LINES = 600, 30
PROGRAMS_IN_A_BATCH, QUICK_BATCHES, ALL_BATCHES = 25, 8, 160

pytestmark = [pytest.mark.usefixtures("fallbacks"), pytest.mark.filterwarnings("ignore")]


def is_valid_and_agrees(seed):
    program = Writer(seed, ELEMENTS).program(LINES)
    try:
        complaint = disagreement(program)
    except Invalid:
        return False
    if complaint:
        program, complaint = minimised(program, complaint)
        pytest.fail(f"seed {seed}, {complaint}\n{program}")
    return True


@pytest.mark.parametrize(
    "batch",
    [
        pytest.param(batch, marks=[pytest.mark.slow] * (batch >= QUICK_BATCHES))
        for batch in range(ALL_BATCHES)
    ],
)
def test_random_programs(batch):
    seeds = random.Random(f"{SEED} {batch}").sample(range(10**9), PROGRAMS_IN_A_BATCH)
    assert sum(map(is_valid_and_agrees, seeds)) > PROGRAMS_IN_A_BATCH / 2


def test_a_program_that_views_a_result_as_another_dtype():
    """That takes the CPU's stride for a last dimension of size 1."""
    assert is_valid_and_agrees(300065)
