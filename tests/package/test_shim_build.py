"""The build on first use, with a compiler that only copies the shim that is already there."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

COPYING_COMPILER = """
import shutil, sys, time
if "-shared" in sys.argv:
    output = sys.argv[sys.argv.index("-o") + 1]
    print("linked", file=open("links", "a"), flush=True)
    open(output, "w").write("half written")
    time.sleep(3)
    shutil.copy({shim!r}, output)
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "a.py").write_text("import torch; print(torch.ones(1, device='mps').item())")
    return "a.py"


@pytest.fixture
def copying(python, shim, tmp_path):
    built = python("-c", "import anygpu; print(anygpu._shim_cache.shim_path())").stdout.strip()
    (tmp_path / "compiler.py").write_text(COPYING_COMPILER.format(shim=built))
    return {"CXX": f"'{sys.executable}' compiler.py", "ANYGPU_CACHE": tmp_path / "new cache"}


@pytest.mark.slow
def test_of_several_first_uses_one_builds(launch, script, copying, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: launch(script, **copying), range(3)))
    assert [result.stdout for result in results] == ["1.0\n"] * 3
    assert sum("building for PyTorch" in result.stderr for result in results) == 1
    assert (tmp_path / "links").read_text() == "linked\n"


def test_without_a_compiler_one_sentence_says_what_to_install(launch, script, tmp_path):
    result = launch(script, PATH=tmp_path, CXX=None, ANYGPU_CACHE=tmp_path / "cache")
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(r"anygpu needs a C\+\+ compiler .* install one with .*\n", result.stderr)


def test_a_compiler_that_was_chosen_and_does_not_run_is_named(launch, script, tmp_path):
    result = launch(script, CXX="no-such-compiler", ANYGPU_CACHE=tmp_path / "cache")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.endswith("CXX=no-such-compiler is not one.\n")


@pytest.mark.slow
def test_a_failed_build_names_its_log_and_leaves_no_shim(launch, script, tmp_path):
    answers_only_its_version = "sh -c 'echo too old >&2; [ $0 = --version ]'"
    result = launch(script, CXX=answers_only_its_version, ANYGPU_CACHE=tmp_path / "cache")
    (log,) = tmp_path.glob("cache/pytorch/*.log")
    assert result.returncode == 1
    assert result.stderr.endswith(f"the log is in {log}\n")
    assert log.read_text().endswith("\ntoo old\n")
    assert list(tmp_path.glob("cache/pytorch/*.so")) == []


@pytest.mark.slow
def test_a_cache_that_cannot_be_made_costs_a_build(launch, script, copying, tmp_path):
    result = launch(script, **copying | {"ANYGPU_CACHE": tmp_path / script})
    assert result.stdout == "1.0\n"
    assert re.match(r"anygpu: nothing can be kept in .* set ANYGPU_CACHE ", result.stderr)


@pytest.mark.slow
def test_a_shim_that_is_damaged_or_open_to_others_is_not_loaded(launch, script, copying, tmp_path):
    launch(script, **copying)
    (shim,) = tmp_path.glob("new cache/pytorch/*.so")
    assert shim.parent.stat().st_mode & 0o777 == 0o700
    damages = [
        lambda: shim.write_bytes(shim.read_bytes()[:5000]),
        lambda: shim.chmod(0o777),
        lambda: shim.parent.chmod(0o777),
    ]
    for builds, damage in enumerate(damages, start=2):
        damage()
        assert launch(script, **copying).stdout == "1.0\n"
        assert (tmp_path / "links").read_text() == "linked\n" * builds


@pytest.mark.slow
def test_old_shims_make_way(launch, script, copying, tmp_path):
    folder = tmp_path / "new cache" / "pytorch"
    folder.mkdir(mode=0o700, parents=True)
    for number in range(40):
        (folder / f"shim-{number}.so").touch()
    assert launch(script, **copying).stdout == "1.0\n"
    assert len(list(folder.glob("*.so"))) == 16
