"""`anygpu run`, beside plain `python`."""

import re
import signal
import sys

import pytest

from routes import GPU

FIRST = "anygpu: running on the CPU"
SUMMARY = r"anygpu: [\d,]+ kernels?, \d+ CPU fallbacks?.*, peak memory [\d.,]+ MiB"

LOOKS_AROUND = """
import atexit, pickle, sys

class Own:
    pass

def fail():
    raise ValueError("on purpose")

print(sys.argv, sys.path[0], sys.flags, __name__, __file__, __package__, __spec__ and __spec__.name)
print(sorted(globals()), type(__loader__).__name__, type(__builtins__).__name__)
atexit.register(lambda: print(pickle.loads(pickle.dumps(Own())).__class__ is Own))
fail()
"""

STARTS_WORKERS = """
import multiprocessing, subprocess, sys, torch

def work():
    print(torch.ones(1, device="mps").add(1), flush=True)

if __name__ == "__main__":
    for method in ("spawn", "forkserver", "fork"):
        worker = multiprocessing.get_context(method).Process(target=work)
        worker.start()
        worker.join()
    subprocess.run([sys.executable, "-c", "import sys; print('anygpu' in sys.modules)"])
"""

SHOWS_ITS_DEVICE = """
import torch
print(torch.ones(1, device="cuda" if torch.cuda.is_available() else "cpu").device)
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
def test_a_program_sees_what_it_would_under_python(python, tmp_path, program):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/__main__.py").write_text(LOOKS_AROUND)
    words = [*program, "--default-device", "-m", "--", "two words", "-h"]
    launched, plain = python("-OO", "-m", "anygpu", "run", *words), python("-OO", *words)
    assert "on purpose" in plain.stderr
    assert launched.stdout == plain.stdout
    assert launched.stderr == plain.stderr
    assert launched.returncode == plain.returncode


def test_ctrl_c_does_not_wait_for_a_summary(launch, tmp_path):
    (tmp_path / "a.py").write_text("import torch; torch.ones(1).cuda(); raise KeyboardInterrupt")
    launched = launch("a.py")
    assert launched.stderr.endswith("KeyboardInterrupt\n")
    assert launched.returncode == -signal.SIGINT


@pytest.mark.slow
def test_workers_get_the_identity_and_other_programs_nothing(launch, tmp_path):
    (tmp_path / "a.py").write_text(STARTS_WORKERS)
    result = launch("a.py", TMPDIR=tmp_path)
    assert result.stdout.splitlines() == ["tensor([2.], device='mps:0')"] * 3 + ["False"]
    assert "never used" not in result.stderr
    assert not list(tmp_path.glob("anygpu-*"))


def test_a_shell_script_brings_the_device_to_a_python_that_lacks_the_package(launch, tmp_path):
    (tmp_path / "a.py").write_text(SHOWS_ITS_DEVICE)
    # All that is left of Python's path is what the launcher has added.
    (tmp_path / "a.sh").write_text(f'PYTHONPATH="${{PYTHONPATH##*:}}" "{sys.executable}" a.py')
    result = launch("sh", "a.sh")
    assert (result.stdout, own_lines(result)) == ("cuda:0\n", [])
    assert 'as "cuda"' in result.stderr.splitlines()[0]


def test_a_command_keeps_its_signals_and_its_status(launch):
    assert launch("sh", "-c", "exit 3").returncode == 3
    assert launch("sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE


def test_a_run_that_never_used_the_gpu_says_so(launch, tmp_path):
    (tmp_path / "a.py").write_text("import torch; torch.ones(1, requires_grad=True).backward()")
    (line,) = launch("a.py").stderr.splitlines()
    assert line.startswith(
        'anygpu: a.py imported torch and never used the GPU, which was there as "c'
    )


def test_an_empty_list_of_visible_devices_hides_the_gpu(launch, tmp_path):
    hides = "import os, torch; os.environ['CUDA_VISIBLE_DEVICES'] = ''"
    uses = (
        "print(torch.cuda.device_count(), torch.accelerator.is_available()); torch.ones(1).cuda()"
    )
    (tmp_path / "a.py").write_text(hides + SHOWS_ITS_DEVICE + uses)
    result = launch("a.py")
    assert result.stdout == "cpu\n0 False\n"
    assert "no GPU is available, since CUDA_VISIBLE_DEVICES is ''" in result.stderr


@pytest.mark.parametrize(
    ("visible", "routes"),
    [
        ("1,0", [GPU, "cpu"]),
        pytest.param("1", [GPU], marks=pytest.mark.slow),
        pytest.param("0,7,1", ["cpu"], marks=pytest.mark.slow),
        pytest.param("GPU-1234", [], marks=pytest.mark.slow),
    ],
)
def test_visible_devices_are_picked_and_ordered(launch, visible, routes):
    source = (
        "from torch import cuda;"
        "print([cuda.get_device_properties(i).route for i in range(cuda.device_count())])"
    )
    settings = {"ANYGPU_DEVICE": f"cpu,{GPU}", "CUDA_VISIBLE_DEVICES": visible}
    assert launch(sys.executable, "-c", source, **settings).stdout == f"{routes}\n"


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
        (["run", "--as", "xpu", "a.py"], 2, "invalid choice"),
        (["run", "a.sh"], 126, "cannot run a.sh: Permission denied"),
        (["run", "absent.py"], 2, "cannot open absent.py"),
        (["run", "-m", "absent.part"], 1, "no module named absent.part"),
        (["run", "a.py"], 1, "pip install torch"),
    ],
)
def test_mistakes_get_one_line(python, tmp_path, words, status, answer):
    (tmp_path / "a.py").touch()
    (tmp_path / "a.sh").write_text("#!/bin/sh")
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


QUANTIZED = """
import bitsandbytes, torch
layer = bitsandbytes.nn.Linear4bit(1024, 1024, quant_type="nf4").to("cuda")
token = torch.randn(1, 1024, device="cuda")
torch.cuda.synchronize()
torch.cuda.reset_peak_memory_stats()
before = torch.cuda.memory_allocated()
layer(token).sum().item()
assert torch.cuda.max_memory_allocated() - before < 1 << 20

weight = torch.ones(400, 400, device="cuda", requires_grad=True)
weight.sum().backward()
bitsandbytes.optim.PagedAdamW8bit([weight], lr=0.5, weight_decay=0).step()
assert abs(weight.mean().item() - 0.5) < 1e-4
"""


def test_bitsandbytes_that_is_imported_before_pytorch_uses_none_of_its_binaries(launch, tmp_path):
    (tmp_path / "a.py").write_text(QUANTIZED)
    result = launch("a.py", ANYGPU_FALLBACK="error")
    assert result.returncode == 0, result.stderr
