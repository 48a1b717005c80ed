"""Autocast has CUDA's rules, those of recurrent layers and of torchvision among them."""

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE, values
from torch import nn
from torchvision import ops


def test_each_rule_of_cuda_is_ours():
    """But for cuDNN's recurrent operator, whose layers have its rule, and for named dimensions."""
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    ruled = [name for name in torch._C._dispatch_get_all_op_names() if has(name, "AutocastCUDA")]
    missing = {name for name in ruled if not has(name, "AutocastPrivateUse1")}
    assert "aten::mm" in ruled
    assert missing <= {"aten::_cudnn_rnn", "aten::norm.names_ScalarOpt_dim"}


@pytest.mark.parametrize("packs", [False, True])
@pytest.mark.parametrize("make", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_layers_are_lowered(make, packs):
    def run(layer, x):
        x = nn.utils.rnn.pack_padded_sequence(x, [3, 2]) if packs else x
        y = layer(x)[0].data if packs else layer(x)[0]
        return y, torch.autograd.grad(y.float().sum(), layer.weight_ih_l0)[0]

    layer, x = make(4, 4), values(3, 2, 4, dtype=torch.float16)
    expected = run(layer, x.float())
    with torch.autocast(DEVICE, torch.float16):
        y, gradient = run(layer.to(DEVICE), x.to(DEVICE))
    assert (y.dtype, gradient.dtype) == (torch.float16, torch.float32)
    torch.testing.assert_close((y.float().cpu(), gradient.cpu()), expected, rtol=1e-2, atol=1e-2)


def test_plain_binary_cross_entropy_is_refused():
    p = torch.full((3,), 0.5, device=DEVICE)
    with torch.autocast(DEVICE), pytest.raises(RuntimeError, match="unsafe to autocast"):
        F.binary_cross_entropy(p, p)


def test_suppression_takes_half_boxes_whose_areas_overflow():
    boxes = torch.tensor([[0, 0, 600, 600], [4, 4, 604, 604], [500, 500, 900, 900]], device=DEVICE)
    scores = torch.tensor([0.9, 0.8, 0.7], device=DEVICE)
    with torch.autocast(DEVICE, torch.float16):
        assert ops.nms(boxes.half(), scores, 0.5).tolist() == [0, 2]


def deform(features, boxes, _):
    offsets = features.new_full((1, 18, 4, 4), 0.25)
    return ops.deform_conv2d(features, offsets, boxes[0, 1:].view(1, 4, 1, 1).expand(1, 4, 3, 3))


@pytest.mark.usefixtures("fallbacks")
@pytest.mark.parametrize(
    "operator", [ops.roi_align, ops.roi_pool, ops.ps_roi_align, ops.ps_roi_pool, deform]
)
def test_torchvision_works_in_float32_and_keeps_the_dtype(operator):
    features, boxes = values(1, 4, 6, 6, dtype=torch.float16), torch.tensor([[0, 0.3, 1, 4.7, 5]])
    outcomes = []
    for x in features.to(DEVICE).requires_grad_(), features.float().requires_grad_():
        with torch.autocast(DEVICE, torch.float16):
            y = operator(x, boxes.to(x.device), 2)
        assert y.dtype == x.dtype
        outcomes.append([each.cpu().half() for each in (y, *torch.autograd.grad(y.sum(), x))])
    torch.testing.assert_close(*outcomes)
