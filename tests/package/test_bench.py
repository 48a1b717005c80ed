"""`anygpu bench`, with the CPU on both sides."""

import re

import pytest
from anygpu_bench import report
from anygpu_bench.models import MODELS


@pytest.fixture
def bench(python, shim, tmp_path):
    no_driver = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], tmp_path / "absent.json")
    return lambda *words, **changes: python("-m", "anygpu", "bench", *words, **no_driver | changes)


@pytest.mark.parametrize(
    "names", [["diffusion_fp16"], pytest.param(list(MODELS), marks=pytest.mark.slow)]
)
def test_it_draws_the_chart_and_writes_the_report(bench, tmp_path, names):
    result = bench("--against", "cpu", *(name[:3] for name in names))
    assert result.returncode == 0, result.stderr
    (path,) = tmp_path.glob("anygpu-bench-*.md")
    text = path.read_text()
    for name in names:
        row = re.search(rf"^\| {name} \| \w+: \d+ \| (\S+) \| (\S+) \| (\S+) \|$", text, re.M)
        theirs, ours, ratio = map(float, row.groups())
        assert ratio == pytest.approx(ours / theirs, abs=0.01)
        assert re.search(rf"^{name} +cpu +{ratio:.2f} █", result.stdout, re.M)
    assert "on the CPU:" not in text
    assert '"default_device": "cpu"' in text


@pytest.mark.parametrize(
    ("words", "changes", "cause"),
    [
        (["abacus"], {}, "there is no model 'abacus'"),
        (["--report", "absent/report.md"], {}, "absent/report.md"),
        (["--against", "xpu"], {}, "no xpu device"),
        ([], {"ANYGPU_DEVICE": "abacus"}, "'abacus' is not a device"),
    ],
)
def test_a_mistake_is_named_before_anything_is_timed(bench, tmp_path, words, changes, cause):
    result = bench(*words, **changes)
    assert (result.returncode, result.stdout, list(tmp_path.glob("*.md"))) == (1, "", [])
    (line,) = result.stderr.splitlines()
    assert cause in line


def test_sizes_follow_the_speed_and_the_memory():
    resnet = MODELS["resnet_train_fp32"]
    assert resnet.size_for(1e9, 8e9) == 1
    assert resnet.size_for(2.5e12, 8e9) == 8
    assert resnet.size_for(20e12, 24e9) == 64
    assert resnet.size_for(20e12, 2e9) == 8


def test_a_wrong_result_gets_no_ratio_and_a_drivers_words_stay_text():
    rows = [
        ("first", "images: 1", {"step_ms": 2.0}, {"step_ms": 1.0, "ratio": 0.5, "error": 0.9}),
        ("second", "images: 1", {"step_ms": 2.0}, {"failure": "lost\n```\n# | <b>"}),
    ]
    text = report.markdown(rows, "mps", "chart", {"version": "1"}, "GPU")
    assert "| 2.00 | 1.00 | WRONG: it differs from PyTorch by 90% |" in text
    assert "````text\nchart\nsecond failed on anygpu: lost\n```\n# | <b>\n````" in text
