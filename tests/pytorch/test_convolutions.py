"""Images large enough for a vendor's library, or to be rearranged. Small integers sum exactly."""

import pytest
import torch
import torch.nn.functional as F
from oracle import agrees, values


def convolve(images, weight, **options):
    return (F.conv2d if images.dim() == 4 else F.conv3d)(images, weight, **options)


def results(device, dtype, operands, memory_format, options):
    images, weight = (
        tensor.to(device, dtype, copy=True, memory_format=memory_format).requires_grad_()
        for tensor in operands[:2]
    )
    output = convolve(images, weight, **options)
    assert output.is_contiguous(memory_format=memory_format)
    gradients = torch.autograd.grad(output, (images, weight), operands[2].to(device, dtype))
    assert all(gradient.is_contiguous(memory_format=memory_format) for gradient in gradients)
    return [tensor.cpu() for tensor in (output, *gradients)]


@pytest.mark.parametrize(
    ("dtype", "images", "weight", "memory_format", "options"),
    [
        (torch.float16, (9, 64, 57, 60), (72, 64, 3, 3), torch.contiguous_format, {"padding": 1}),
        (torch.bfloat16, (4, 136, 90, 45), (128, 136, 3, 4), torch.channels_last,
         {"stride": (2, 1), "padding": (0, 2), "dilation": (1, 2)}),
        (torch.float16, (4, 3, 224, 224), (64, 3, 7, 7), torch.contiguous_format,
         {"stride": 2, "padding": 3}),
        (torch.float16, (1, 1024, 1, 1100), (1024, 1024, 1, 1), torch.contiguous_format, {}),
        (torch.float16, (3, 40, 50, 48), (40, 1, 7, 7), torch.channels_last,
         {"padding": 3, "groups": 40}),
        (torch.bfloat16, (3, 40, 50, 48), (40, 1, 5, 5), torch.contiguous_format, {"groups": 40}),
        (torch.float16, (16, 256, 32, 32), (256, 32, 3, 3), torch.contiguous_format,
         {"padding": 1, "groups": 8}),
        (torch.float16, (2, 57, 20, 20), (15, 19, 3, 3), torch.contiguous_format, {"groups": 3}),
        (torch.float16, (1, 48, 26, 27, 28), (48, 48, 3, 3, 3), torch.channels_last_3d,
         {"padding": 1}),
        (torch.float32, (4, 128, 44, 44), (128, 128, 3, 3), torch.channels_last, {"padding": 1}),
    ],
)  # fmt: skip
def test_results_and_gradients_are_exact(dtype, images, weight, memory_format, options):
    operands = [torch.randint(-1, 2, shape).float() for shape in (images, weight)]
    operands.append(torch.randint_like(convolve(*operands, **options), -1, 2))
    expected = results("cpu", torch.float32, operands, memory_format, options)
    actual = results("anygpu", dtype, operands, memory_format, options)
    for ours, theirs in zip(actual, expected, strict=True):
        assert torch.equal(ours, theirs.to(dtype))


@pytest.mark.parametrize("pool", [F.max_pool2d, F.avg_pool2d])
def test_pooling_with_channels_last(pool):
    images = values(4, 24, 112, 112).contiguous(memory_format=torch.channels_last)
    agrees(lambda x: pool(x, 3, 2, 1), images, gradients=True)
