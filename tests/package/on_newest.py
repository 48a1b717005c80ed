"""`make test-newest` names this file; the pinned environment lacks its libraries."""

import pytest
from test_cases import CASES, PYTEST, assert_passed

from routes import GPU


# Fine-tuning on a software driver takes well over ten minutes.
@pytest.mark.parametrize(("route", "cases"), [("cpu", "test"), (GPU, "not fine_tuning")])
def test_chatting_fine_tuning_and_word_timing(launch, route, cases):
    settings = {"ANYGPU_DEVICE": route, "ANYGPU_FALLBACK": "error"}
    result = launch(*PYTEST, "-k", cases, CASES / "newest.py", timeout=3600, **settings)
    assert_passed(result)
    if " skipped" in result.stdout:
        pytest.skip("the rest passed, but a model cannot be downloaded")
