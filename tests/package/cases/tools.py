"""PyTorch's tools around a model, under the launcher."""

import copy
import json
import os
import pickle
import subprocess
import sys
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from torch.profiler import ProfilerActivity, profile
from torch.utils.checkpoint import checkpoint


@pytest.mark.parametrize(
    "activities", [None, [ProfilerActivity.CUDA], [ProfilerActivity.CPU, ProfilerActivity.CUDA]]
)
def test_the_profiler_shows_kernels_with_their_times(activities, tmp_path):
    x = torch.ones(64, 64, device="cuda")
    x.cos()
    with profile(activities=activities) as recording:
        (x @ x).relu().cpu()
    x.sin().cpu()
    timed = {row.key for row in recording.key_averages() if row.self_device_time_total > 0}
    assert timed == {"mm+relu", "copy_"}
    assert "mm+relu" in recording.key_averages().table(sort_by="cuda_time_total", row_limit=2)

    recording.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    start = {event["name"]: event.get("ts") for event in events}
    assert start["aten::mm"] < start["mm+relu"] < start["aten::mm"] + 60e6


def test_dlpack_shares_with_pytorch_and_copies_for_others():
    x = torch.arange(4.0, device="cuda")
    torch.from_dlpack(x[1:]).zero_()
    assert np.from_dlpack(x + 1, device="cpu").tolist() == [1, 1, 1, 1]
    with pytest.raises((BufferError, RuntimeError), match="device"):
        np.from_dlpack(x)


STOCK = """
import sys, torch
tags = set()
saved = torch.load(sys.argv[1], lambda storage, tag: tags.add(tag) or storage, weights_only=False)
print(saved[0].weight.tolist(), sorted(tags), saved[0].device, "anygpu" in sys.modules)
"""


def test_a_checkpoint_is_the_one_that_cuda_would_save(tmp_path):
    model = torch.nn.Linear(2, 2).cuda()
    model.device = model.weight.device
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2, device="cuda")).sum().backward()
    optimizer.step()
    torch.save([model, optimizer.state_dict(), torch.cuda.get_rng_state()], tmp_path / "saved")
    plain = {name: value for name, value in os.environ.items() if name != "ANYGPU_RUN"}
    command = [sys.executable, "-c", STOCK, tmp_path / "saved"]
    printed = subprocess.check_output(command, env=plain, text=True)
    assert printed == f"{model.weight.tolist()} ['cpu', 'cuda:0'] cuda:0 False\n"
    assert b"anygpu" not in pickle.dumps([model, torch.Generator("cuda")])


@pytest.mark.parametrize("location", ["cuda:0", "mps", "mps:0", "anygpu:0"])
def test_a_checkpoint_with_any_of_the_tags_opens(location, tmp_path, monkeypatch):
    with monkeypatch.context() as patches:
        patches.setattr(torch.serialization, "location_tag", lambda storage: location)
        torch.save(torch.arange(3), tmp_path / "saved")
    loaded = torch.load(tmp_path / "saved")
    assert (str(loaded.device), loaded.tolist()) == ("cuda:0", [0, 1, 2])


def test_a_file_saved_without_the_aliases_opens(tmp_path):
    source = (
        "import anygpu, sys, torch; x = torch.arange(3).to('anygpu');"
        "torch.save([x, x.device], sys.argv[1])"
    )
    plain = {name: value for name, value in os.environ.items() if name != "ANYGPU_RUN"}
    subprocess.run([sys.executable, "-c", source, tmp_path / "saved"], env=plain, check=True)
    assert b"anygpu:0" in (tmp_path / "saved").read_bytes()
    x, device = torch.load(tmp_path / "saved")
    assert (x.tolist(), x.device, device) == ([0, 1, 2], *[torch.device("cuda:0")] * 2)


def send(value):
    """What the other end of a queue between processes gets."""
    return pickle.loads(ForkingPickler.dumps(value))


def test_tensors_are_sent_by_copy():
    table = torch.arange(2.0**20, device="cuda").view(-1, 2)
    assert len(ForkingPickler.dumps(table[3])) < 4096
    row, weight = send([table[3], torch.nn.Parameter(table[:1])])
    assert (row.device, row.tolist()) == (table.device, [6, 7])
    assert (type(weight), weight.requires_grad) == (torch.nn.Parameter, True)
    with pytest.warns(UserWarning, match="gets a copy"):
        send(table.share_memory_())


def test_a_tensor_that_cannot_be_read_fails_its_receiver():
    spoiled = torch.ones(2, device="cuda")[torch.tensor([5], device="cuda")]
    message = ForkingPickler.dumps(spoiled)
    with pytest.raises(IndexError, match="0 to 1"):
        pickle.loads(message)


def test_a_loader_with_workers_serves_data_that_is_on_the_device():
    data = torch.utils.data.TensorDataset(torch.arange(4.0, device="cuda"))
    loader = torch.utils.data.DataLoader(data, 2, num_workers=1, multiprocessing_context="spawn")
    batches = [batch for (batch,) in loader]
    assert [(batch.is_cuda, batch.tolist()) for batch in batches] == [
        (True, [0, 1]),
        (True, [2, 3]),
    ]


def test_compiling_keeps_the_wrapper_and_the_hooks():
    model = torch.nn.Linear(2, 2).cuda()
    model.register_forward_hook(lambda *_: called.append(True))
    compiled, called = torch.compile(model, mode="max-autotune", fullgraph=True), []
    x = torch.ones(2, device="cuda")
    assert torch.equal(compiled(x), model(x))
    assert called == [True, True]
    assert list(compiled.state_dict()) == ["_orig_mod.weight", "_orig_mod.bias"]
    assert torch.compile(dynamic=True)(lambda x: x + 1)(x).tolist() == [2, 2]
    model.compile()
    assert model(x).is_cuda
    assert torch.cond(x.sum() > 0, lambda x: x + 1, lambda x: x - 1, (x,)).tolist() == [2, 2]


def test_a_compiled_checkpoint_draws_the_same_mask_again():
    dropped = torch.compile(
        lambda x: checkpoint(torch.dropout, x * 1, 0.5, True, use_reentrant=False)
    )
    ones = torch.ones(50, device="cuda", requires_grad=True)
    y = dropped(ones)
    assert torch.equal(y, torch.autograd.grad(y.sum(), ones)[0])


def test_a_graphed_callable_trains_as_its_module_does():
    eager = torch.nn.Sequential(
        torch.nn.Linear(4, 8), torch.nn.GELU(), torch.nn.Linear(8, 2)
    ).cuda()
    sample = torch.zeros(3, 4, device="cuda", requires_grad=True)
    graphed = torch.cuda.make_graphed_callables(copy.deepcopy(eager), (sample,))

    def train(model):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for batch in batches:
            x = batch.cuda().requires_grad_()
            optimizer.zero_grad()
            model(x).square().sum().backward()
            optimizer.step()
            yield x.grad.cpu()
        yield from (parameter.detach().cpu() for parameter in model.parameters())

    batches = torch.randn(3, 3, 4)
    torch.testing.assert_close(list(train(graphed)), list(train(eager)), rtol=0, atol=0)


@pytest.mark.skipif(not hasattr(torch.accelerator, "Graph"), reason="this PyTorch has none")
def test_the_accelerators_graph():
    x, graph = torch.ones(3, device="cuda"), torch.accelerator.Graph()
    with torch.Stream(), graph:
        y = x * 2
    x.fill_(5)
    graph.replay()
    assert y.tolist() == [10, 10, 10]
