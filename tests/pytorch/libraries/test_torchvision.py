import pytest
import torch
from oracle import DEVICE, SUMS, agrees, values
from torchvision import ops


def boxes(count, side):
    corners = torch.rand(count, 2) * side
    return torch.cat([corners, corners + torch.rand(count, 2) * side / 2], 1)


@pytest.mark.parametrize("threshold", [0.2, 0.5])
@pytest.mark.parametrize("count", [0, 1, 50, 2500])
def test_suppression(count, threshold):
    """Whole coordinates give overlaps that equal the threshold, and rounded scores give ties."""
    scores = torch.rand(count).round(decimals=2)
    agrees(lambda *given: ops.nms(*given, threshold), boxes(count, 30).round(), scores)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [-1, 2])
@pytest.mark.parametrize("count", [0, 9])
def test_aligned_regions(count, samples, aligned):
    """Some reach past each edge, and some are smaller than a pixel."""
    regions = torch.cat([torch.randint(2, (count, 1)), boxes(count, 30) - 6], 1)

    def align(images):
        return ops.roi_align(images, regions.to(images.device), (3, 2), 0.5, samples, aligned)

    agrees(align, values(2, 3, 11, 9), gradients=True, **SUMS)


@pytest.mark.slow
def test_more_regions_than_are_aligned_at_once():
    regions = torch.cat([torch.zeros(400, 1), boxes(400, 12)], 1)

    def align(images):
        return ops.roi_align(images, regions.to(images.device), 7, sampling_ratio=2)

    agrees(align, values(1, 256, 16, 16), gradients=True, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("image", [-1, 2])
def test_a_region_of_no_image_is_reported(image):
    regions = torch.tensor([[image, 0, 0, 2, 2.0]], device=DEVICE)
    with pytest.raises(IndexError):
        ops.roi_align(torch.ones(2, 1, 4, 4, device=DEVICE), regions, 1).cpu()


@pytest.mark.parametrize("count", [0, 40])
@pytest.mark.parametrize("bins", [(3, 2), (7, 7)], ids=str)
def test_pooled_regions(count, bins):
    """Some bins are empty, some edges lie on half pixels, and rounded values give ties."""
    regions = torch.cat([torch.randint(2, (count, 1)), boxes(count, 30).round() - 6], 1)
    images = values(2, 3, 11, 9).round(decimals=1)
    images[0, 0, 2:5, 2:5] = torch.nan
    images[1, 1, :6] = -torch.inf
    agrees(lambda x: ops.roi_pool(x, regions.to(x.device), bins, 0.5), images, gradients=True)


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 3)])
def test_deformable_convolution(groups, offset_groups, is_masked):
    """Offsets reach past each edge, and the whole ones fall exactly on pixels."""
    offsets = values(2, offset_groups * 12, 4, 9) * 2
    offsets[0].round_()
    mask = values(2, offset_groups * 6, 4, 9) if is_masked else None

    def convolve(images, offsets, weight, bias, mask):
        return ops.deform_conv2d(images, offsets, weight, bias, (2, 1), (1, 2), (1, 2), mask)

    operands = values(2, 6, 7, 7), offsets, values(4, 6 // groups, 3, 2), values(4), mask
    agrees(convolve, *operands, gradients=True, **SUMS)
