"""ANYGPU_TRACE and `anygpu run --profile`."""

import json
import re
import subprocess

import pytest

from routes import GPU

WORKS = """
import torch
left, right = torch.ones(48, 32).to("mps"), torch.ones(32, 16, device="mps")
print(torch.linalg.eigvals((left @ right).relu()[:16]).shape)
"""

STARTS_A_CHILD = f"""
import subprocess, sys
{WORKS}
subprocess.run([sys.executable, "-c", "import anygpu, torch; torch.anygpu.synchronize()"])
"""


@pytest.fixture
def work(launch, tmp_path):
    def work(*options, script=WORKS, **changes) -> subprocess.CompletedProcess:
        (tmp_path / "a.py").write_text(script)
        return launch(*options, "a.py", XDG_RUNTIME_DIR=tmp_path, **changes)

    return work


@pytest.mark.parametrize("route", ["cpu", GPU])
def test_the_trace_has_every_kind_of_event(work, tmp_path, route):
    result = work(ANYGPU_TRACE='a "trace".json', ANYGPU_DEVICE=route)
    assert result.returncode == 0, result.stderr
    events = json.loads((tmp_path / 'a "trace".json').read_text())
    spans = [event for event in events if event["ph"] == "X"]
    kinds = {"operator", "kernel", "copy", "fallback"} | ({"compile"} if route != "cpu" else set())
    assert {span["cat"] for span in spans} == kinds

    (product,) = [span for span in spans if span["name"] == "mm+relu"]
    (call,) = [span for span in spans if span["name"] == "mm"]
    assert product["args"]["flops"] == 2 * 48 * 32 * 16
    assert product["args"]["bytes"] == 4 * (48 * 32 + 32 * 16 + 48 * 16)
    assert call["ts"] < product["ts"]
    assert product["dur"] > 0
    (row,) = [
        event for event in events if event["ph"] == "M" and event.get("tid") == product["tid"]
    ]
    assert row["args"]["name"].startswith(route)


@pytest.mark.slow
def test_a_child_writes_a_trace_of_its_own(work, tmp_path):
    work(script=STARTS_A_CHILD, ANYGPU_TRACE="trace")
    (own,) = tmp_path.glob("trace.*")
    assert "mm+relu" in [event["name"] for event in json.loads((tmp_path / "trace").read_text())]
    assert "mm+relu" not in [event["name"] for event in json.loads(own.read_text())]


def test_a_trace_that_cannot_be_written_stops_the_run(work):
    result = work(ANYGPU_TRACE="absent/trace")
    assert (result.returncode, result.stdout) == (1, "")
    assert "ANYGPU_TRACE: cannot write absent/trace: No such file" in result.stderr


def test_the_profile_lists_kernels_and_leaves_no_file(work, tmp_path):
    (tmp_path / "temporary").mkdir()
    result = work("--profile", TMPDIR=tmp_path / "temporary")
    assert result.stdout == "torch.Size([16])\n"
    assert re.search(r"^ *[\d.]+% +[\d.]+ +1 .* mm\+relu +48 x 16 x 32$", result.stderr, re.M)
    assert not list((tmp_path / "temporary").glob("anygpu*"))
