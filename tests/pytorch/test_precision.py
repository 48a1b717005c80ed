"""float32 stays float32, unless the program asks for TF32. The sizes are a vendor library's."""

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE

# Relative L2 errors. Factors that are rounded to TF32 give 3e-4, and cut off to it 8e-4.
FLOAT32_ERROR, TF32_ERROR = 2e-6, 1e-3

LAYERS = {
    "linear": (F.linear, (1024, 512), (768, 512)),
    "convolution": (F.conv2d, (8, 64, 66, 66), (64, 64, 3, 3)),
}


@pytest.fixture
def tf32():
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


def errors_of(name):
    function, *shapes = LAYERS[name]
    operands = [torch.randn(shape) for shape in shapes]
    outer = torch.randn_like(function(*operands))

    def results(device, dtype):
        leaves = [operand.to(device, dtype).requires_grad_() for operand in operands]
        output = function(*leaves)
        return output.detach(), *torch.autograd.grad(output, leaves, outer.to(device, dtype))

    pairs = zip(results(DEVICE, torch.float32), results("cpu", torch.float64), strict=True)
    return [float((ours.cpu() - exact).norm() / exact.norm()) for ours, exact in pairs]


@pytest.mark.parametrize("name", LAYERS)
def test_float32_is_exact_by_default(name):
    assert torch.backends.cudnn.allow_tf32  # PyTorch's default, which is no request
    assert max(errors_of(name)) < FLOAT32_ERROR


@pytest.mark.parametrize("name", LAYERS)
def test_tf32_is_at_least_as_exact_as_promised(name, tf32):
    assert max(errors_of(name)) < TF32_ERROR
