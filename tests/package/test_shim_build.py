"""The build on first use, with a compiler that only copies the shim that is already there."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

COPYING_COMPILER = """
import shutil, sys, time
output = sys.argv[sys.argv.index("-o") + 1]
if "-shared" in sys.argv:
    print("linked", file=open("links", "a"), flush=True)
    open(output, "w").write("half written")
    time.sleep(3)
    shutil.copy({shim!r}, output)
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "a.py").write_text("import torch; print(torch.ones(1, device='mps').item())")
    return "a.py"


def test_of_several_first_uses_one_builds(python, launch, script, tmp_path):
    built = python("-c", "from anygpu import _build; print(_build.shim_path())").stdout.strip()
    (tmp_path / "compiler.py").write_text(COPYING_COMPILER.format(shim=built))
    changes = {"CXX": f"'{sys.executable}' compiler.py", "ANYGPU_CACHE": tmp_path / "new cache"}
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: launch(script, **changes), range(3)))
    assert [result.stdout for result in results] == ["1.0\n"] * 3
    assert sum("building for PyTorch" in result.stderr for result in results) == 1
    assert (tmp_path / "links").read_text() == "linked\n"


def test_without_a_compiler_one_sentence_says_what_to_install(launch, script, tmp_path):
    result = launch(script, PATH=tmp_path, CXX=None, ANYGPU_CACHE=tmp_path / "cache")
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(r"anygpu needs a C\+\+ compiler .* install one with .*\n", result.stderr)


def test_a_failed_build_names_its_log_and_leaves_no_shim(launch, script, tmp_path):
    result = launch(script, CXX="sh -c 'echo too old >&2; exit 1'", ANYGPU_CACHE=tmp_path / "cache")
    (log,) = tmp_path.glob("cache/pytorch/*.log")
    assert result.returncode == 1
    assert result.stderr.endswith(f"the log is in {log}\n")
    assert log.read_text().endswith("\ntoo old\n")
    assert list(tmp_path.glob("cache/pytorch/*.so")) == []


def test_a_cache_that_cannot_be_made_is_explained(launch, script, tmp_path):
    result = launch(script, ANYGPU_CACHE=tmp_path / script)
    assert result.returncode == 1
    assert re.fullmatch(r"anygpu cannot build in .* set ANYGPU_CACHE .*\n", result.stderr)
