import sys
from pathlib import Path

import pytest

GPU = "metal" if sys.platform == "darwin" else "vulkan"
TWO_ON_LOOPBACK = {
    "ANYGPU_DEVICE": f"cpu,{GPU}",
    "ANYGPU_FALLBACK": "error",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}
CHECKS = ["collectives", "same_weights_as_one_process", "exchange_overlaps_backward"]


def test_two_ranks_under_torchrun(launch):
    options = ["--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    script = Path(__file__).parent / "cases" / "rank.py"
    result = launch("torchrun", *options, script, **TWO_ON_LOOPBACK)
    expected = [f"anygpu:{index} {check}" for index in range(2) for check in CHECKS]
    expected.append("anygpu:0 death_of_the_other")
    assert sorted(result.stdout.splitlines()) == sorted(expected), result.stderr


LIGHTNING = """
import sys, lightning, torch

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch):
        sys.stdout.write(f"{batch.device}\\n")
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

trainer = lightning.Trainer(max_epochs=1, barebones=True)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(2, 1)))
"""


@pytest.mark.slow
def test_lightning_gives_each_device_a_rank(launch, tmp_path):
    (tmp_path / "a.py").write_text(LIGHTNING)
    result = launch("a.py", **TWO_ON_LOOPBACK)
    assert sorted(result.stdout.split()) == ["anygpu:0", "anygpu:1"], result.stderr


@pytest.mark.slow
def test_accelerate_launches_onto_the_device(launch, tmp_path):
    source = (
        "import accelerate, torch; print(torch.ones(1).to(accelerate.Accelerator().device).device)"
    )
    (tmp_path / "a.py").write_text(source)
    result = launch("accelerate", "launch", "a.py")
    assert result.stdout == "anygpu:0\n", result.stderr
