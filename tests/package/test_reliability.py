"""Little memory, forks, Ctrl-C and exits, as a script meets them."""

import signal
import textwrap

import pytest

from routes import GPU

# Each call queues minutes of work, in few enough operators that it does not wait for room.
PREAMBLE = """
import os, signal, sys, threading, torch

def queue_long_work(side=3000, products=50):
    x = torch.ones(8, side, side, device="cuda") / side
    for _ in range(products):
        x = x @ x
    return x

def interrupt_soon():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
"""


@pytest.fixture
def script(launch, tmp_path):
    def script(body, **changes):
        (tmp_path / "a.py").write_text(PREAMBLE + textwrap.dedent(body))
        return launch("a.py", **changes)

    return script


def test_past_the_limit_tensors_spill_and_one_too_large_is_refused(script):
    body = """
        kept = [torch.full((1 << 18,), float(i), device="cuda") for i in range(20)]
        try:
            torch.outer(kept[1][:2048], kept[2][:2048])
        except torch.OutOfMemoryError as error:
            print(error)
        print(torch.outer(kept[1][:512], kept[2][:512]).mean().item())
        print([tensor.mean().item() for tensor in kept] == list(range(20)))
        print(torch.cuda.mem_get_info()[1], torch.cuda.max_memory_reserved() <= 8 << 20)
    """
    result = script(body, ANYGPU_MEMORY_LIMIT="8M", ANYGPU_DEVICE=GPU)
    refusal, *rest = result.stdout.splitlines()
    assert "[2048, 2048] (16.0 MiB) exceeds the 8.0 MiB" in refusal
    assert rest == ["2.0", "True", "8388608 True"]
    assert result.stderr.count("kept in host memory") == 1


def test_a_bad_limit_is_named(script):
    result = script("", ANYGPU_MEMORY_LIMIT="lots")
    assert result.returncode == 1
    assert "ANYGPU_MEMORY_LIMIT must be a size such as 512M or 1.5G, not 'lots'" in result.stderr


def test_ctrl_c_ends_each_kind_of_wait_and_then_the_program(script):
    body = """
        x = queue_long_work()
        def queue_for_ever():
            while True:
                x[0, 0].add_(1)
        def backward():
            leaf = torch.ones(1, device="cuda", requires_grad=True)
            leaf.register_hook(lambda gradient: gradient * gradient.item())
            leaf.sum().backward()
        for wait in (x[0, 0, 0].item, x.cpu, torch.cuda.synchronize, backward, queue_for_ever):
            interrupt_soon()
            try:
                wait()
            except KeyboardInterrupt:
                print("caught", flush=True)
        interrupt_soon()
        print(x)
    """
    result = script(body, timeout=60)
    assert (result.stdout, result.returncode) == ("caught\n" * 5, -signal.SIGINT), result.stderr


@pytest.mark.slow
def test_a_handler_that_does_not_raise_lets_the_wait_go_on(script):
    body = """
        handled = []
        signal.signal(signal.SIGALRM, lambda *_: handled.append(1))
        x = queue_long_work(1024, 20)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        print(x.sum().item(), len(handled) > 0)
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert script(body).stdout == "8192.0 True\n"


FORK = """
    x, dropped = torch.arange(4.0, device="cuda") * 2, torch.ones(3, device="cuda")
    if (child := os.fork()) == 0:
        del dropped
        try:
            print((x + 1).tolist())
        except RuntimeError as error:
            print(error)
        sys.exit()
    print(os.waitpid(child, 0)[1], x.tolist(), dropped.sum().item())
"""


@pytest.mark.parametrize(
    ("route", "from_child"), [("cpu", "[1.0, 3.0, 5.0, 7.0]"), (GPU, "a forked process cannot use")]
)
def test_a_forked_child(script, route, from_child):
    child, parent = script(FORK, ANYGPU_DEVICE=route, timeout=100).stdout.splitlines()
    assert from_child in child
    assert parent == "0 [0.0, 2.0, 4.0, 6.0] 3.0"


@pytest.mark.usefixtures("shim")
@pytest.mark.parametrize("route", ["cpu", GPU])
def test_exit_is_clean_with_work_still_queued(python, route):
    body = "import anygpu; anygpu.activate(); queue_long_work(256, 60)"
    result = python("-c", PREAMBLE + body, ANYGPU_DEVICE=route)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_handler_runs_outside_the_operator_that_waits(script):
    body = """
        seen = []
        def handler(*_):
            leaf = torch.ones(1, requires_grad=True)
            seen.append(((leaf * 2).requires_grad, leaf.detach().add_(1)._version))
            raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, handler)
        x = queue_long_work()
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            x[0, 0, 0].item()
        finally:
            print(seen)
    """
    assert script(body, timeout=60).stdout == "[(True, 1)]\n"


@pytest.mark.usefixtures("shim")
@pytest.mark.parametrize(
    ("start", "route", "ending", "status"),
    [([], GPU, "", 1), (["-m", "anygpu", "run"], "cpu", "", 1), ([], "cpu", "sys.exit(3)", 3)],
)
def test_a_fault_that_nobody_read_is_told_at_exit(python, tmp_path, start, route, ending, status):
    (tmp_path / "a.py").write_text(
        "import anygpu, atexit, sys, torch\n"
        "atexit.register(print, 'saved')\n"
        f"torch.ones(3, device='anygpu')[torch.tensor([7], device='anygpu')]\n{ending}"
    )
    result = python(*start, "a.py", ANYGPU_DEVICE=route)
    assert (result.returncode, result.stdout) == (status, "saved\n")
    assert result.stderr.count("index: an index is outside the range 0 to 2") == 1
