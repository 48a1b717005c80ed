"""The launcher on drivers that are absent, broken or limited. tests/metal's double plays them."""

import re
from pathlib import Path

import pytest

DOUBLE = Path(__file__).parents[2] / "build/metal_double"

pytestmark = pytest.mark.skipif(not DOUBLE.exists(), reason="the double is for x86-64 Linux")

PRINTS = 'import torch; print(torch.ones(1, device="mps"))'

SCALES_GRADIENTS = """
import torch
weight = torch.nn.Parameter(torch.tensor([1.5, -2.0], device="mps"))
optimizer = torch.optim.SGD([weight], lr=0.25)
scaler = torch.amp.GradScaler("mps")
scaler.scale(weight.sum()).backward()
scaler.step(optimizer)
scaler.update()
print(weight.detach())
"""

WORKS_IN_FLOAT64 = """
import torch
x = torch.full((300, 300), 1 + 2**-40, dtype=torch.float64, device="mps")
print((x * x - 1)[7, 7].item() == 2**-39)
"""

INDEXES = """
import torch
values = torch.tensor([[3.0, 9.0], [7.0, 1.0]], device="mps")
print((values.argmax(1) + 2**40).tolist(), values[:, values.argmin(1)].tolist())
"""


@pytest.fixture
def on_mac(launch, tmp_path):
    def on_mac(mac, script, **changes):
        (tmp_path / "a.py").write_text(script)
        no_vulkan = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], tmp_path / "absent.json")
        (tmp_path / "libcuda.so.1").touch()  # it hides any real one
        double = {"LD_LIBRARY_PATH": f"{DOUBLE}:{tmp_path}", "METAL_DOUBLE": mac}
        return launch("a.py", ANYGPU_DEVICE=None, **no_vulkan, **double, **changes)

    return on_mac


@pytest.mark.parametrize(
    ("mac", "refused", "why"),
    [
        ("m1,no_device", None, "no GPU is usable"),
        ("m1,wrong_kernels", None, "wrong in the self-test"),
        ("radeon,refused_kernels", None, "compiler refused a kernel"),
        ("m1", "abs_of_f32", "so its work falls back to the CPU"),
    ],
)
def test_the_right_value_is_printed_and_three_lines_say_why(on_mac, mac, refused, why):
    result = on_mac(mac, PRINTS, METAL_DOUBLE_REFUSE=refused)
    assert result.stdout == "tensor([1.], device='mps:0')\n", result.stderr
    assert len(result.stderr.splitlines()) <= 3, result.stderr
    assert why in result.stderr
    for log in re.findall(r"the log is in (\S+?\.log)", result.stderr):
        assert "KERNEL" in Path(log).read_text()


@pytest.mark.slow
def test_printing_and_gradient_scaling_need_no_float64_and_no_warning(on_mac):
    result = on_mac("m1", SCALES_GRADIENTS, ANYGPU_FALLBACK="error")
    assert result.stdout == "tensor([ 1.2500, -2.2500], device='mps:0')\n", result.stderr
    first, _summary = result.stderr.splitlines()
    assert "by the metal route" in first


@pytest.mark.slow
def test_much_float64_is_exact_and_told(on_mac):
    result = on_mac("m1", WORKS_IN_FLOAT64)
    assert result.stdout == "True\n", result.stderr
    assert "runs on the CPU since this GPU has no float64" in result.stderr
    refused = on_mac("m1", WORKS_IN_FLOAT64, ANYGPU_FALLBACK="error")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "ANYGPU_FALLBACK=error forbids that" in refused.stderr


def test_index_tensors_work_where_int64_is_miscompiled(on_mac):
    result = on_mac("radeon,wrong_int64", INDEXES, ANYGPU_FALLBACK="error")
    assert result.stdout == f"{[2**40 + 1, 2**40]} [[3.0, 9.0], [7.0, 1.0]]\n", result.stderr
    assert "Radeon Pro 555 by the metal route" in result.stderr
