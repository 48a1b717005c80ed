import sys
from pathlib import Path

import pytest

from routes import GPU

TWO_ON_LOOPBACK = {
    "ANYGPU_DEVICE": f"cpu,{GPU}",
    "ANYGPU_FALLBACK": "error",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}
CHECKS = ["collectives", "same_weights_as_one_process", "exchange_overlaps_backward"]
TORCHRUN = ["torchrun", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]


def test_two_ranks_under_torchrun(launch):
    result = launch(*TORCHRUN, Path(__file__).parent / "cases" / "rank.py", **TWO_ON_LOOPBACK)
    expected = [f"cuda:{index} {check}" for index in range(2) for check in CHECKS]
    expected.append("cuda:0 death_of_the_other")
    assert sorted(result.stdout.splitlines()) == sorted(expected), result.stderr


ORDER_CHECKS = [
    "chains",
    "a_wait_covers_the_earlier",
    "unrelated_memory_holds_nothing_up",
    "a_batch_swaps_in_place",
    "short_messages",
    "a_complete_receive_has_delivered",
    "failures",
]


def test_unfinished_collectives_give_what_gloo_does_one_at_a_time(launch):
    script = Path(__file__).parent / "cases" / "ordered_rank.py"
    result = launch(*TORCHRUN, script, **TWO_ON_LOOPBACK)
    assert sorted(result.stdout.split()) == sorted(2 * ORDER_CHECKS), result.stderr
    assert result.returncode == 0, result.stderr


ABANDONS = """
import sys, torch, torch.distributed as dist
dist.init_process_group("nccl")
x = torch.ones(9, device="cuda").neg()
if dist.get_rank() == 0:
    pending = dist.irecv(x, 1)
    sys.exit()
try:
    dist.all_reduce(x)
except RuntimeError:
    print("told")
"""


@pytest.mark.slow
def test_a_rank_that_leaves_work_behind_ends_and_each_has_its_profile(launch, tmp_path):
    (tmp_path / "a.py").write_text(ABANDONS)
    result = launch("--profile", *TORCHRUN, "a.py", timeout=120, **TWO_ON_LOOPBACK)
    assert (result.stdout, result.stderr.count("neg")) == ("told\n", 2), result.stderr


@pytest.mark.usefixtures("shim")
def test_a_default_group_still_serves_the_cpu(python):
    source = """if True:
        import anygpu, torch, torch.distributed as dist
        dist.init_process_group(store=dist.HashStore(), rank=0, world_size=1)
        for device in ("cpu", "anygpu"):
            dist.all_reduce(torch.ones(1, device=device))
    """
    result = python("-c", source, **TWO_ON_LOOPBACK)
    assert result.returncode == 0, result.stderr


TRAINER = """
import sys, torch, transformers

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(2))
    def forward(self, x):
        return {"loss": (self.weight * x).sum()}

options = transformers.TrainingArguments(
    "output", num_train_epochs=1, per_device_train_batch_size=1, optim="sgd", learning_rate=1,
    max_grad_norm=0, report_to=[], save_strategy="no",
)
model = Model()
transformers.Trainer(model, options, train_dataset=[{"x": x} for x in torch.eye(2)]).train()
sys.stdout.write(f"\\n{model.weight.device} {model.weight.tolist()}\\n")
"""


@pytest.mark.slow
def test_accelerate_shares_a_trainer_between_ranks(launch, tmp_path):
    (tmp_path / "a.py").write_text(TRAINER)
    result = launch(*TORCHRUN, "a.py", **TWO_ON_LOOPBACK)
    ends = sorted(line for line in result.stdout.splitlines() if line.startswith("cuda"))
    assert ends == ["cuda:0 [-0.5, -0.5]", "cuda:1 [-0.5, -0.5]"], result.stderr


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
    assert sorted(result.stdout.split()) == ["cuda:0", "cuda:1"], result.stderr


@pytest.mark.slow
def test_accelerate_launches_onto_the_device(launch, tmp_path):
    source = (
        "import accelerate, torch; print(torch.ones(1).to(accelerate.Accelerator().device).device)"
    )
    (tmp_path / "a.py").write_text(source)
    result = launch("accelerate", "launch", "a.py")
    assert result.stdout == "cuda:0\n", result.stderr
