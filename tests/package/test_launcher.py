"""`anygpu run`, beside plain `python`."""

import re
import signal
import sys

import pytest

FIRST = "anygpu: running on the CPU"
SUMMARY = r"anygpu: [\d,]+ kernels?, \d+ CPU fallbacks?.*, peak memory [\d.,]+ MiB"

LOOKS_AROUND = """
import atexit, os, pickle, sys

class Own:
    pass

def fail():
    raise ValueError("on purpose")

print(sys.argv, sys.path[:2], __name__, __file__, __package__, __spec__ and __spec__.name)
print(sorted(globals()), type(__loader__).__name__, type(__builtins__).__name__)
print([name for name in os.environ if name.startswith(("ANYGPU", "PYTHON"))])
atexit.register(lambda: print(pickle.loads(pickle.dumps(Own())).__class__ is Own))
fail()
"""

STARTS_WORKERS = """
import multiprocessing, subprocess, sys, torch

DEVICE = torch.ones(1, device="cuda" if torch.cuda.is_available() else "cpu").device

def work():
    print(DEVICE, torch.ones(1, device="mps").add(1).item(), flush=True)

if __name__ == "__main__":
    for method in ("spawn", "forkserver"):
        worker = multiprocessing.get_context(method).Process(target=work)
        worker.start()
        worker.join()
    subprocess.run([sys.executable, "-c", "import sys; print('anygpu' in sys.modules)"])
"""

FALLS_BACK = """
import os, sys, torch
x = torch.ones(2**20, device="mps").cos()
for _ in range(2):
    torch.hash_tensor(x)
if os.fork() == 0:
    sys.exit()
os.wait()
sys.exit(7)
"""


def own_lines(result):
    """Standard error without the launcher's first and last lines, which must be there."""
    first, *between, last = result.stderr.splitlines()
    assert first.startswith(FIRST), result.stderr
    assert re.fullmatch(SUMMARY, last), result.stderr
    return between


@pytest.mark.parametrize("program", [["tools/__main__.py"], ["-m", "tools"], ["tools"]], ids=str)
def test_a_program_sees_what_it_would_under_python(launch, python, tmp_path, program):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/__main__.py").write_text(LOOKS_AROUND)
    words = [*program, "--default-device", "-m", "--", "two words", "-h"]
    launched, plain = launch(*words), python(*words)
    assert "on purpose" in plain.stderr
    assert launched.stdout == plain.stdout
    assert own_lines(launched) == plain.stderr.splitlines()
    assert launched.returncode == plain.returncode


@pytest.mark.slow
def test_a_syntax_error(launch, python, tmp_path):
    (tmp_path / "a.py").write_text("def (")
    launched, plain = launch("a.py"), python("a.py")
    assert own_lines(launched) == plain.stderr.splitlines()
    assert launched.returncode == plain.returncode == 1


def test_ctrl_c_does_not_wait_for_a_summary(launch, python, tmp_path):
    (tmp_path / "a.py").write_text("raise KeyboardInterrupt")
    launched, plain = launch("a.py"), python("a.py")
    assert launched.stderr.splitlines()[1:] == plain.stderr.splitlines()
    assert launched.returncode == plain.returncode == -signal.SIGINT


@pytest.mark.slow
def test_workers_get_the_aliases_silently_and_other_programs_nothing(launch, tmp_path):
    (tmp_path / "a.py").write_text(STARTS_WORKERS)
    result = launch("a.py")
    assert own_lines(result) == []
    assert result.stdout.splitlines() == ["anygpu:0 2.0", "anygpu:0 2.0", "False"]


def test_the_first_line_says_why_there_is_no_gpu_and_the_last_counts(launch, tmp_path):
    (tmp_path / "a.py").write_text(FALLS_BACK)
    no_driver = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], tmp_path / "absent.json")
    result = launch("a.py", ANYGPU_DEVICE=None, ANYGPU_FALLBACK="quiet", **no_driver)
    assert sum(line.startswith("anygpu") for line in result.stderr.splitlines()) == 2
    if sys.platform == "darwin":  # Metal cannot be taken from a Mac
        assert "by the metal route" in result.stderr
    else:
        assert result.stderr.startswith(FIRST)
        assert "no GPU is usable: no Vulkan 1.2 driver was found" in result.stderr
    assert re.fullmatch(SUMMARY, result.stderr.splitlines()[-1])
    assert re.search(r" [1-9]\d* kernels?, 2 CPU fallbacks \(\S*hash_tensor\S* 2\)", result.stderr)
    assert float(re.search(r"peak memory (\S+) MiB", result.stderr)[1]) >= 4
    assert result.returncode == 7


def test_a_device_that_cannot_be_used_stops_the_run(launch, tmp_path):
    (tmp_path / "a.py").write_text("print('ran')")
    result = launch("a.py", ANYGPU_DEVICE="abacus")
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(r"anygpu: ANYGPU_DEVICE: 'abacus' is not a device.*\n", result.stderr)


# Without site-packages there is no PyTorch, so these would fail otherwise if they imported it.
@pytest.mark.parametrize(
    ("words", "status", "answer"),
    [
        ([], 2, "required"),
        (["walk"], 2, "invalid choice"),
        (["run"], 2, "nothing to run"),
        (["run", "--fast", "a.py"], 2, "--fast"),
        (["run", "absent.py"], 2, "cannot open absent.py"),
        (["run", "-m", "absent.part"], 1, "no module named absent.part"),
        (["run", "a.py"], 1, "pip install torch"),
    ],
)
def test_mistakes_get_one_line(python, tmp_path, words, status, answer):
    (tmp_path / "a.py").touch()
    result = python("-S", "-m", "anygpu", *words)
    assert (result.returncode, result.stdout) == (status, "")
    assert re.fullmatch(f"anygpu: .*{answer}.*\n", result.stderr)


@pytest.mark.parametrize("words", [["-m", "anygpu", "--help"], ["-manygpu", "run", "-h"]], ids=str)
def test_help_needs_no_pytorch(python, words):
    result = python("-S", *words)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("usage: anygpu run")


@pytest.mark.parametrize(
    ("names", "complaint"),
    [("cpu,cpu:0", "'cpu:0' is named twice"), ("cpu,", "'' is not a device")],
)
def test_a_bad_list_of_devices(launch, tmp_path, names, complaint):
    (tmp_path / "a.py").touch()
    assert complaint in launch("a.py", ANYGPU_DEVICE=names).stderr
