"""A resize's gradient is a filter of its own, whose width is worked out from the sizes."""

import random

import pytest
import torch
import torch.nn.functional as F
from oracle import SUMS, agrees, values

MODES = [
    {"mode": "nearest"},
    {"mode": "nearest-exact"},
    {"mode": "bilinear"},
    {"mode": "bilinear", "align_corners": True},
    {"mode": "bicubic"},
    {"mode": "bicubic", "align_corners": True},
    {"mode": "bilinear", "antialias": True},
    {"mode": "bicubic", "antialias": True},
]


@pytest.mark.parametrize("options", MODES, ids=str)
def test_gradients_reach_every_source(options):
    sizes = random.Random(torch.initial_seed())
    for _ in range(12):
        small, large = [sizes.randint(1, 9), sizes.randint(1, 60)], sizes.sample(range(2, 70), 2)
        resize = lambda x, size=large: F.interpolate(x, size, **options)  # noqa: E731
        agrees(resize, values(1, 2, *small).double(), gradients=True)


def test_a_scale_that_overshoots_the_input():
    """Most results then read the last source."""
    resize = torch.ops.aten.upsample_bilinear2d
    agrees(lambda x: resize(x, (40, 33), False, 1.5, 2), values(1, 2, 5, 4), gradients=True, **SUMS)
