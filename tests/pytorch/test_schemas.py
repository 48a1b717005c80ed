"""A release of PyTorch that renames or adds an argument gets an error, and never a wrong value."""

import re
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
import torchvision  # noqa: F401 (its operators have handlers too)
from oracle import SUMS, agrees, values
from seed import ROOT

# Without torchvision, a program can give its operators any schema.
CHANGED_SCHEMAS = """
import anygpu, torch
library = torch.library.Library("torchvision", "DEF")
library.define("nms(Tensor boxes, Tensor scores, float iou_threshold) -> Tensor")
library.define(
    "roi_align(Tensor input, Tensor rois, float spatial_scale, int pooled_height, int pooled_width,"
    " int sampling_ratio, bool aligned, int mode=0, Tensor? weight=None) -> Tensor"
)
ops, ones = torch.ops.torchvision, torch.ones(1, 1, 4, 4, device="anygpu")
region = (ones, torch.tensor([[0, 0, 0, 2, 2.0]], device="anygpu"), 1.0, 1, 1, 2, False)
for call in (
    lambda: ops.nms(ones[0, 0], ones[0, 0, 0], 0.5),
    lambda: ops.roi_align(*region, mode=1),
    lambda: ops.roi_align(*region, weight=ones),
    lambda: ops.roi_align(*region),
):
    try:
        print(call().item())
    except RuntimeError as error:
        print(str(error).splitlines()[0])
"""


def test_only_a_new_argument_at_its_default_passes():
    lines = subprocess.check_output([sys.executable, "-c", CHANGED_SCHEMAS], text=True)
    renamed, new_setting, new_tensor, at_defaults = lines.splitlines()
    assert "torchvision::nms lacks the argument 'dets'" in renamed
    assert "torchvision::roi_align has the unknown argument 'mode'" in new_setting
    assert "torchvision::roi_align has the unknown argument 'weight'" in new_tensor
    assert at_defaults == "1.0"


def served_schemas():
    names = set(torch._C._dispatch_get_registrations_for_dispatch_key("PrivateUse1"))
    schemas = torch._C._jit_get_all_schemas()
    return [each for each in schemas if f"{each.name}.{each.overload_name}".rstrip(".") in names]


def test_each_name_that_a_handler_may_miss_belongs_to_some_operator():
    sources = "".join(path.read_text() for path in (ROOT / "pytorch").rglob("*.cpp"))
    asked = set(re.findall(r'"(\w+)\?"', sources))
    known = {argument.name for schema in served_schemas() for argument in schema.arguments}
    assert "keepdim" in asked
    since_2_16 = {"block_table", "grad_logsumexp"} if torch.__version__ < "2.16" else set()
    assert not asked - known - since_2_16


@pytest.mark.parametrize("name", ["add", "addcmul", "lerp", "pow", "maximum", "norm", "sqrt"])
def test_the_lists_of_the_optimizers_have_known_arguments(name):
    """The others are left to PyTorch's slower loop."""
    assert f"aten::_foreach_{name}" in {schema.name for schema in served_schemas()}


@pytest.mark.parametrize("p", [1, 2])
def test_gradients_whose_argument_was_renamed(p):
    """The result has the input's shape, so it could pass for the gradient."""
    agrees(lambda x, y: torch.cdist(x, y, p), values(6, 6), values(6, 6), gradients=True, **SUMS)
    agrees(lambda x: F.pdist(x, p), values(5, 2), gradients=True, **SUMS)
