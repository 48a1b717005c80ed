"""What `import anygpu` and `anygpu.activate()` do to a process."""

import pytest

pytestmark = pytest.mark.usefixtures("shim")

LEAVES_THE_GPU_CLOSED = """
import torch, anygpu
print(torch.anygpu.is_available())
anygpu.activate()
anygpu.activate()
torch.manual_seed(1)
print(torch.cuda.is_available(), torch.cuda.initial_seed())
anygpu.activate(default_device=True)
torch.ones(1)
"""

# Where there is no NVIDIA card, a tensor that only says that it is on one upsets autograd as much.
TRAINS_ON_CUDA = """
import torch, anygpu

class StandIn(torch.Tensor):
    def __new__(cls, device):
        return torch.Tensor._make_wrapper_subclass(cls, (), device=device)

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments, keywords):
        device = keywords.get("device", arguments[0].device)
        return torch.ones(()) if device.type == "cpu" else cls(device)

if torch.cuda.is_available():
    x = torch.ones((), device="cuda")
else:
    anygpu._native.install_aliases()
    torch.cuda._lazy_init = lambda: None
    x = StandIn("cuda:0")
x.requires_grad_()
for loss in (x * 2, torch.ops.aten._to_copy(x * 2, device=torch.device("cpu"))):
    try:
        loss.backward()
    except RuntimeError as error:
        print(error)
"""


def test_a_module_that_is_run_may_import_it_and_nothing_opens_the_gpu(python, tmp_path):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool/__init__.py").write_text(LEAVES_THE_GPU_CLOSED)
    result = python("-m", "tool", "anygpu", ANYGPU_DEVICE="abacus")
    assert result.stdout.splitlines() == ["True", "True 1"], result.stderr
    assert "'abacus' is not a device" in result.stderr.splitlines()[-1]


def test_backward_on_pytorchs_own_gpu_is_refused_in_one_sentence(python):
    result = python("-c", TRAINS_ON_CUDA)
    refusals = [line.partition(" once ")[0] for line in result.stdout.splitlines()]
    expected = "anygpu: PyTorch cannot run backward on its own GPU device"
    assert refusals == [expected] * 2, result.stdout + result.stderr


def test_activating_after_cuda_has_started_is_refused(python):
    result = python("-c", "import anygpu, torch; torch.cuda._initialized = True; anygpu.activate()")
    assert result.stderr.endswith("activate() must come before the first use of CUDA\n")
