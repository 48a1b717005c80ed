"""`anygpu doctor` from the Python package. tests/programs checks what the report says."""

import json

import pytest

# What pip's `anygpu` command runs.
COMMAND = "import sys; from anygpu_launcher.command import main; sys.exit(main())"


@pytest.fixture
def doctor(python, tmp_path):
    """Without site-packages there is no PyTorch, so this would fail if it imported that."""
    no_driver = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], tmp_path / "absent.json")
    return lambda *words, **changes: python("-S", *words, **no_driver | changes)


@pytest.mark.parametrize("start", [["-m", "anygpu"], ["-c", COMMAND]], ids=["module", "command"])
def test_json_needs_no_pytorch(doctor, start):
    result = doctor(*start, "doctor", "--json")
    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads(result.stdout)
    assert report["default"] == "cpu"
    assert {entry["route"] for entry in report["routes"]} == {"metal", "cuda", "vulkan", "cpu"}


def test_a_bad_device_fails_after_the_report(doctor):
    result = doctor("-m", "anygpu", "doctor", ANYGPU_DEVICE="abacus")
    assert (result.returncode, result.stderr) == (1, "")
    assert "float32 matmul" in result.stdout
    assert "'abacus' is not a device" in result.stdout


def test_thorough_and_tune_reach_the_engine(doctor):
    """tests/programs has them on a GPU."""
    result = doctor("-m", "anygpu", "doctor", "--thorough", "--json")
    assert (result.returncode, json.loads(result.stdout)["forms_checked"]) == (0, 0)
    result = doctor("-m", "anygpu", "tune")
    assert (result.returncode, result.stdout) == (1, "")
    assert "only a GPU can be tuned" in result.stderr
