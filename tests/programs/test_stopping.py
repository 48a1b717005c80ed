"""The examples keep their training through signals, and through the loss of their output."""

import contextlib
import os
import select
import signal
import subprocess
import time

import pytest
import tokenizers
import transformers
from programs import GPT2, MNIST
from safetensors import safe_open

ENDLESS, MORE_THAN_A_PIPE = 1_000_000, 80_000


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    config = transformers.GPT2Config(vocab_size=256, n_embd=8, n_head=2, n_layer=1)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([], 256, show_progress=False)
    tokenizer.save_model(str(folder))
    return folder


class Training:
    def __init__(self, command, unit, checkpoint):
        self.command, self.unit, self.checkpoint = command, unit, checkpoint

    @contextlib.contextmanager
    def started(self, count, *before, **options):
        command = list(map(str, [*before, *self.command, count]))
        settings = os.environ | {"ANYGPU_DEVICE": "cpu"}
        with subprocess.Popen(
            command, env=settings, stdin=subprocess.DEVNULL, **options
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def saved(self):
        with safe_open(self.checkpoint, "np") as file:
            return int(file.metadata()[self.unit])


@pytest.fixture(params=["gpt2", "mnist"])
def training(request, model, data, tmp_path):
    checkpoint = tmp_path / "checkpoint.safetensors"
    if request.param == "mnist":
        return Training(
            [MNIST, "--data", data, "--save", checkpoint, "--epochs"], "epochs", checkpoint
        )
    flags = ["--train", __file__, "--output", tmp_path, "--length", 8, "--save-every", ENDLESS]
    return Training([GPT2, "--model", model, *flags, "--steps"], "step", checkpoint)


@pytest.mark.parametrize(
    "signals",
    [[signal.SIGINT], [signal.SIGTERM] * 2, [signal.SIGHUP] * 2],
    ids=lambda signals: signals[0].name,
)
def test_a_signal_that_ends_the_reader_too_loses_nothing(training, signals):
    with training.started(ENDLESS, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for _ in range(1 + 3):  # the heading, and three steps or epochs
            process.stdout.readline()
        process.stdout.close()
        for number in signals:
            process.send_signal(number)
        assert process.wait(60) == 1
    assert training.saved() >= 3


@pytest.mark.parametrize(
    "redirection", ["", ">&- 2>&-", "1</dev/null"], ids=["pipe", "closed", "failing"]
)
def test_a_run_with_no_output_ends_saved_and_says_so(training, redirection):
    reader, writer = os.pipe()
    os.close(reader)
    shell = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    with training.started(3, *shell, stdout=writer, stderr=writer) as process:
        os.close(writer)
        assert process.wait(60) == 1
    assert training.saved() == 3


def test_a_hangup_under_nohup_is_ignored(training):
    with training.started(ENDLESS, "nohup", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        assert len(process.stdout.read(MORE_THAN_A_PIPE)) == MORE_THAN_A_PIPE


@pytest.mark.parametrize("training", ["gpt2"], indirect=True)
def test_a_reader_that_does_not_read_does_not_keep_it_from_saving(training):
    reader, writer = os.pipe()
    with training.started(ENDLESS, stdout=writer) as process, os.fdopen(reader, "rb") as output:
        output.readline()
        output.readline()
        while select.select([], [writer], [], 0)[1]:
            assert process.poll() is None
        process.terminate()
        deadline = time.monotonic() + 60
        while not training.checkpoint.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        os.close(writer)
    assert training.saved() >= 1
