"""Saving and restoring models and training runs."""

import pytest
import torch
from library import EngineError, Note
from network import Network
from safetensors import safe_open
from safetensors.torch import load_file, save_file

pytestmark = pytest.mark.usefixtures("seeded")

OPTIMIZERS = {"sgd": (0.1, 0.9), "adamw": (0.1, 0.01, None)}


def start(ag, device, kind="adamw", **sizes):
    network = Network(ag, device, **sizes)
    return network, getattr(ag, kind)(network.model, *OPTIMIZERS[kind])


def load(ag, network, optimizer, path):
    file = ag.safetensors_open(path)
    try:
        ag.checkpoint_load(network.model, optimizer, file)
    finally:
        ag.safetensors_close(file)


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_a_resumed_run_equals_an_unbroken_one(ag, device, kind, tmp_path):
    first, optimizer = start(ag, device, kind)
    ag.set_learning_rate(optimizer, 0.03)
    first.train(optimizer, 3)
    ag.checkpoint_save(first.model, optimizer, tmp_path / "middle", None, 0)
    expected = first.train(optimizer, 3)
    ag.checkpoint_save(first.model, optimizer, tmp_path / "unbroken", None, 0)

    ag.seed(99)
    second, optimizer = start(ag, device, kind)
    load(ag, second, optimizer, tmp_path / "middle")
    assert second.train(optimizer, 3) == expected
    ag.checkpoint_save(second.model, optimizer, tmp_path / "resumed", None, 0)
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "unbroken").read_bytes()


def test_weights_pass_both_ways_with_pytorch(ag, device, tmp_path):
    ours, theirs = Network(ag, device), Network(ag, device).reference
    ag.model_save(ours.model, tmp_path / "ours")
    torch.testing.assert_close(load_file(tmp_path / "ours"), ours.reference.state_dict())

    halves = {name: value.half() for name, value in theirs.state_dict().items()}
    save_file({f"net.{name}": value for name, value in halves.items()}, tmp_path / "theirs")
    file = ag.safetensors_open(tmp_path / "theirs")
    ag.model_load(ours.model, file, "net.")
    ag.safetensors_close(file)
    torch.testing.assert_close(ours.parameters(), halves, rtol=0, atol=0, check_dtype=False)


FORMAT_1_NOTES = {"anygpu.checkpoint": "1", "anygpu.optimizer": "adamw", "epoch": "7"}


def format_1(network):
    """A checkpoint as docs/c-api.md lays it out. Every later release must open this."""
    tensors = {
        "generator": torch.tensor([5, 1000]),
        "learning_rate": torch.tensor(0.125, dtype=torch.float64),
        "optimizer.loss_scale": torch.tensor(512.0),
        "optimizer.loss_scale_streak": torch.tensor(17, dtype=torch.int32),
        "optimizer.overflowed": torch.tensor(0.0),
    }
    for name, value in network.reference.state_dict().items():
        for key in (f"model.{name}", f"optimizer.{name}.exp_avg", f"optimizer.{name}.exp_avg_sq"):
            tensors[key] = torch.rand_like(value)
        tensors[f"optimizer.{name}.step"] = torch.tensor(40, dtype=torch.int32)
    return tensors


def test_format_1_opens_whole(ag, device, tmp_path):
    network, optimizer = start(ag, device)
    tensors = format_1(network)
    save_file(tensors, tmp_path / "old", FORMAT_1_NOTES)
    load(ag, network, optimizer, tmp_path / "old")
    ag.checkpoint_save(network.model, optimizer, tmp_path / "new", Note(b"epoch", b"7"), 1)
    torch.testing.assert_close(load_file(tmp_path / "new"), tensors, rtol=0, atol=0)
    with safe_open(tmp_path / "new", "pt") as file:
        assert file.metadata() == FORMAT_1_NOTES


@pytest.mark.parametrize(
    ("tensors", "notes", "cause"),
    [
        ({}, {"anygpu.checkpoint": "2"}, "of format 2, and this anygpu reads format 1"),
        ({}, {"anygpu.checkpoint": None}, "not a checkpoint"),
        ({}, {"anygpu.optimizer": "sgd"}, "optimizer sgd, not adamw"),
        ({"learning_rate": None}, {}, "no tensor named 'learning_rate'"),
        ({"optimizer.out.bias.exp_avg": torch.ones(8)}, {}, r"shape \[8\], where \[9\]"),
        ({"model.extra": torch.ones(1)}, {}, "holds 26 tensors"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(ag, tmp_path, tensors, notes, cause):
    def present(entries):
        return {key: value for key, value in entries.items() if value is not None}

    network, optimizer = start(ag, ag.device_open("cpu"))
    ag.checkpoint_save(network.model, optimizer, tmp_path / "before", None, 0)
    save_file(
        present(format_1(network) | tensors), tmp_path / "bad", present(FORMAT_1_NOTES | notes)
    )
    with pytest.raises(EngineError, match=cause):
        load(ag, network, optimizer, tmp_path / "bad")
    ag.checkpoint_save(network.model, optimizer, tmp_path / "after", None, 0)
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()
