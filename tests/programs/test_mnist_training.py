"""What the mnist program learns, reports and shows."""

import contextlib
import json
import os
import pty
import re
import subprocess
from dataclasses import dataclass
from xml.etree import ElementTree

import pytest
from idx_files import make_files, write_files
from programs import GPU, MNIST, assert_one_line_error, mnist

EPOCH_LINE = r"epoch +\d+/\d+  loss (\d+\.\d{4}) +\d+ images/s  accuracy (\d+\.\d\d)%"


@dataclass
class Training:
    output: str
    report: dict

    @property
    def epochs(self):
        """The loss and accuracy of each epoch: all that is printed but the timings."""
        return [tuple(map(float, match)) for match in re.findall(EPOCH_LINE, self.output)]


def train(folder, route, epochs, seed=1):
    report = folder / "report.json"
    flags = ["--data", folder, "--epochs", epochs, "--seed", seed, "--json", report]
    result = mnist(*flags, ANYGPU_DEVICE=route)
    assert (result.returncode, result.stderr) == (0, "")
    training = Training(result.stdout, json.loads(report.read_text()))
    assert len(training.epochs) == epochs
    return training


@pytest.fixture(scope="module")
def learnable(tmp_path_factory):
    """Both parts end in a short batch."""
    return write_files(tmp_path_factory.mktemp("learnable"), make_files(50 * 64 + 32, 1100))


@pytest.fixture(scope="module")
def two_batches(tmp_path_factory):
    """Few enough steps for a software GPU."""
    return write_files(tmp_path_factory.mktemp("two_batches"), make_files(2 * 64, 20))


@pytest.fixture(scope="module")
def on_cpu(learnable):
    return train(learnable, "cpu", epochs=4)


@pytest.fixture(scope="module")
def on_gpu(two_batches):
    return train(two_batches, GPU, epochs=3)


def test_it_learns(on_cpu):
    (first_loss, _), *_, (last_loss, accuracy) = on_cpu.epochs
    assert last_loss < first_loss / 2
    assert 99 <= accuracy <= 100


def test_the_same_seed_repeats_on_cpu(learnable, on_cpu):
    assert train(learnable, "cpu", epochs=4).epochs == on_cpu.epochs


def test_the_same_seed_repeats_on_gpu(two_batches, on_gpu):
    assert train(two_batches, GPU, epochs=3).epochs == on_gpu.epochs


def test_another_seed_differs(learnable, on_cpu):
    assert train(learnable, "cpu", epochs=1, seed=2).epochs[0] != on_cpu.epochs[0]


def test_the_gpu_trains_as_cpu_does(two_batches, on_gpu):
    expected = [loss for loss, _ in train(two_batches, "cpu", epochs=3).epochs]
    # The last of four printed decimals may round either way.
    assert [loss for loss, _ in on_gpu.epochs] == pytest.approx(expected, abs=1.5e-4)


@pytest.mark.parametrize("route", ["cpu", GPU])
def test_the_report_agrees_with_the_output(request, route):
    training = request.getfixturevalue("on_cpu" if route == "cpu" else "on_gpu")
    lines = training.output.splitlines()
    assert lines[0].startswith(f"Training on {route}")
    assert lines[-1] == f"Test accuracy: {training.report['accuracy']:.2f}%"
    assert training.report["route"] == route
    assert training.report["accuracy"] == training.epochs[-1][1]
    assert training.report["step_ms"] > 0


@pytest.mark.parametrize("route", ["cpu", GPU])
def test_a_step_is_few_kernels_and_nothing_else(request, route):
    report = request.getfixturevalue("on_cpu" if route == "cpu" else "on_gpu").report
    assert 0 < report["kernels_per_step"] <= 30
    assert report["compiles_after_first_epoch"] == 0
    assert report["driver_allocations_after_first_epoch"] == 0


def test_a_pipe_gets_plain_lines(data):
    output = subprocess.check_output([MNIST, "--data", data], env={"ANYGPU_DEVICE": "cpu"})
    assert re.fullmatch(rb"[ -~\n]+", output)
    assert len(re.findall(EPOCH_LINE, output.decode())) == 10  # the default


def test_a_terminal_gets_a_bar(tmp_path):
    # Enough work that even a fast machine reaches the time to redraw.
    write_files(tmp_path, make_files(500 * 64, 10))
    screen, terminal = pty.openpty()
    command = [MNIST, "--data", tmp_path, "--epochs", "1"]
    settings = {"ANYGPU_DEVICE": "cpu", "ANYGPU_THREADS": "1"}
    shown = b""
    with subprocess.Popen(command, stdout=terminal, env=settings) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux reports the end of a terminal's output
            while piece := os.read(screen, 4096):
                shown += piece
    os.close(screen)
    assert process.returncode == 0
    assert re.search(rb"\r\x1b\[Kepoch  1/1  #+\.+ +\d+%  loss \d\.\d+ +\d+ images/s", shown)
    assert re.search(rb"\nTest accuracy: [\d.]+%\r\n$", shown)


@pytest.mark.parametrize("route", ["cpu", pytest.param(GPU, marks=pytest.mark.slow)])
def test_a_resumed_run_equals_an_unbroken_one(two_batches, tmp_path, route):
    def run(name, epochs, *flags):
        outputs = ["--save", tmp_path / name, "--curve", tmp_path / f"{name}.svg"]
        result = mnist(
            "--data", two_batches, "--epochs", epochs, *outputs, *flags, ANYGPU_DEVICE=route
        )
        assert (result.returncode, result.stderr) == (0, "")
        return re.findall(EPOCH_LINE, result.stdout)

    unbroken = run("unbroken", 3, "--seed", 7)
    assert (
        run("broken", 1, "--seed", 7) + run("broken", 3, "--resume", tmp_path / "broken")
        == unbroken
    )
    for name in ["broken", "broken.svg"]:
        assert (tmp_path / name).read_bytes() == (tmp_path / f"un{name}").read_bytes()
    finished = mnist("--data", two_batches, "--epochs", 3, "--resume", tmp_path / "broken")
    assert_one_line_error(finished, "epoch 3 already")


def test_the_curve_is_a_picture_of_the_falling_loss(learnable, tmp_path):
    assert (
        mnist("--data", learnable, "--epochs", 3, "--curve", tmp_path / "loss.svg").returncode == 0
    )
    picture = ElementTree.parse(tmp_path / "loss.svg").getroot()
    line = picture.find("{http://www.w3.org/2000/svg}polyline")
    across, down = zip(
        *(map(float, point.split(",")) for point in line.get("points").split()), strict=True
    )
    assert len(across) == 3 * 6  # every tenth of 51 steps
    assert list(across) == sorted(set(across))
    assert 0 < down[0] < down[-1] < float(picture.get("height"))
