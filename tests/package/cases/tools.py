"""PyTorch's tools around a model, under the launcher."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.profiler import ProfilerActivity, profile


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


def test_a_checkpoint_opens_in_stock_pytorch(tmp_path):
    model = torch.nn.Linear(2, 2).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2, device="cuda")).sum().backward()
    optimizer.step()
    torch.save([model, optimizer.state_dict(), torch.cuda.get_rng_state()], tmp_path / "saved")
    source = (
        "import sys, torch; saved = torch.load(sys.argv[1], 'cpu', weights_only=False);"
        "print(saved[0].weight.tolist(), 'anygpu' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", source, tmp_path / "saved"], text=True)
    assert printed == f"{model.weight.tolist()} False\n"


@pytest.mark.parametrize("location", ["cuda:0", "mps", "mps:0"])
def test_a_checkpoint_from_another_gpu_opens(location, tmp_path, monkeypatch):
    with monkeypatch.context() as patches:
        patches.setattr(torch.serialization, "location_tag", lambda storage: location)
        torch.save(torch.arange(3), tmp_path / "saved")
    loaded = torch.load(tmp_path / "saved")
    assert (loaded.device.type, loaded.tolist()) == ("anygpu", [0, 1, 2])
