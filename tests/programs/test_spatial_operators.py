"""Convolution, pooling, padding and interpolation from C, with gradients, against PyTorch's CPU."""

import pytest
import torch
from library import GeneralConvOptions, GeneralPoolOptions, InterpolateOptions
from tensors import assert_same_both_ways, upload
from torch.nn import functional

# The kernels under these operators run on every route in the engine's suites and PyTorch's tables.
pytestmark = [
    pytest.mark.usefixtures("seeded"),
    pytest.mark.parametrize("device", ["cpu"], indirect=True),
]

NEAREST, NEAREST_EXACT, LINEAR, CUBIC = range(4)
SIZES = (7, 6, 5)


@pytest.mark.parametrize(
    "name", ["conv1d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]
)
@pytest.mark.parametrize("plain", [False, True])
def test_convolution(ag, device, name, plain):
    axes, transposed = int(name[-2]), "transpose" in name
    settings = {"stride": (2, 3, 1), "padding": (1, 0, 2), "dilation": (1, 2, 2)}
    settings |= {"output_padding": (1, 2, 0)} if transposed else {}
    settings = {} if plain else {key: value[:axes] for key, value in settings.items()}
    groups = 1 if plain else 2
    options = None if plain else GeneralConvOptions(**settings, groups=groups)
    channels = (4, 6 // groups) if transposed else (6, 4 // groups)
    assert_same_both_ways(
        ag,
        device,
        lambda *operands: getattr(ag, name)(*operands, options),
        lambda *operands: getattr(functional, name)(*operands, **settings, groups=groups),
        [
            torch.randn(2, 4, *SIZES[:axes]),
            torch.randn(*channels, *(3, 2, 2)[:axes]),
            torch.randn(6),
        ],
    )


@pytest.mark.parametrize("name", ["conv1d", "conv_transpose1d"])
@pytest.mark.parametrize("place", range(3))
def test_convolution_with_one_operand_to_differentiate(ag, device, name, place):
    operands = [torch.randn(2, 4, 7), torch.randn(4, 4, 3), torch.randn(4)]

    def around(x, constant):
        return [x if i == place else constant(other) for i, other in enumerate(operands)]

    assert_same_both_ways(
        ag,
        device,
        lambda x: getattr(ag, name)(*around(x, lambda other: upload(ag, device, other)), None),
        lambda x: getattr(functional, name)(*around(x, torch.Tensor.double)),
        [operands[place]],
    )


@pytest.mark.parametrize("name", ["max_pool1d", "max_pool3d", "avg_pool1d", "avg_pool3d"])
@pytest.mark.parametrize("plain", [False, True])
def test_sliding_pooling(ag, device, name, plain):
    axes = int(name[-2])
    window = (2,) if plain else (3, 2, 2)[:axes]
    settings = {"stride": (2, 1, 3)[:axes], "padding": (1, 1, 0)[:axes], "ceil_mode": True}
    ours, theirs = {"exclude_padding": True}, {"count_include_pad": False}
    if "max" in name:
        ours = theirs = {"dilation": (2, 1, 2)[:axes]}
    options = None if plain else GeneralPoolOptions(**settings, **ours)
    assert_same_both_ways(
        ag,
        device,
        lambda x: getattr(ag, name)(x, window, options),
        lambda x: getattr(functional, name)(x, window, **({} if plain else settings | theirs)),
        [torch.randn(2, 3, *SIZES[:axes])],
    )


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("size", [(4,), (1, 1), (3, 4), (2, 3, 7)])
def test_adaptive_pooling(ag, device, kind, size):
    name = f"adaptive_{kind}_pool{len(size)}d"
    assert_same_both_ways(
        ag,
        device,
        lambda x: getattr(ag, name)(x, size),
        lambda x: getattr(functional, name)(x, size),
        [torch.randn(2, 3, *SIZES[: len(size)])],
    )


@pytest.mark.parametrize(
    ("mode", "name", "size", "settings"),
    [
        (NEAREST, "nearest", (14, 12), {}),
        (NEAREST, "nearest", (7, 6), {}),
        (NEAREST, "nearest", (9, 5, 8), {}),
        (NEAREST_EXACT, "nearest-exact", (11,), {}),
        (LINEAR, "linear", (10,), {}),
        (LINEAR, "bilinear", (4, 9), {"align_corners": True}),
        (LINEAR, "bilinear", (3, 4), {"antialias": True}),
        (LINEAR, "trilinear", (9, 4, 8), {}),
        (CUBIC, "bicubic", (11, 5), {}),
        (CUBIC, "bicubic", (3, 4), {"antialias": True}),
    ],
)
def test_interpolate(ag, device, mode, name, size, settings):
    assert_same_both_ways(
        ag,
        device,
        lambda x: ag.interpolate(x, size, InterpolateOptions(mode, **settings)),
        lambda x: functional.interpolate(x, size, mode=name, **settings),
        [torch.randn(2, 3, *SIZES[: len(size)])],
    )


@pytest.mark.parametrize(("padding", "edge"), list(enumerate(["zeros", "border", "reflection"])))
@pytest.mark.parametrize(
    ("mode", "name", "axes", "aligned"),
    [
        (NEAREST, "nearest", 2, False),
        (LINEAR, "bilinear", 2, True),
        (LINEAR, "bilinear", 3, False),
        (CUBIC, "bicubic", 2, False),
    ],
)
def test_grid_sample(ag, device, padding, edge, mode, name, axes, aligned):
    assert_same_both_ways(
        ag,
        device,
        lambda x, grid: ag.grid_sample(x, grid, mode, padding, aligned),
        lambda x, grid: functional.grid_sample(x, grid, name, edge, aligned),
        [torch.randn(2, 3, *SIZES[:axes]), torch.randn(2, *(3, 4, 2)[:axes], axes)],
    )


@pytest.mark.parametrize(
    ("mode", "name", "amounts"),
    [
        (0, "constant", (2, 0, -1, 3, 1, 1)),
        (0, "constant", (-5, 2)),
        (1, "reflect", (4, 1, 0, 2)),
        (1, "reflect", (-1, 2, 1, 1)),
        (2, "replicate", (7, -2, 1, 0)),
        (3, "circular", (5, 2, 0, 3)),
    ],
)
def test_pad(ag, device, mode, name, amounts):
    assert_same_both_ways(
        ag,
        device,
        lambda x: ag.pad(x, amounts, mode, 1.5),
        lambda x: functional.pad(x, amounts, name, 1.5 if name == "constant" else None),
        [torch.randn(2, 3, 4, 5)],
    )
