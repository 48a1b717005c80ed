"""Both routes against PyTorch's CPU, from the same inputs."""

import itertools

import pytest
import torch
from library import MEAN, ConvOptions, EngineError, PoolOptions
from tensors import assert_same_both_ways, download, take, upload
from torch import nn
from torch.nn import functional

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("seeded")]

DTYPES = [torch.bool, torch.uint8, torch.int32, torch.int64, torch.float32]


def test_three_training_steps(ag, device):
    reference = nn.Sequential(
        nn.Conv2d(1, 10, 5), nn.MaxPool2d(2), nn.ReLU(),
        nn.Conv2d(10, 20, 5), nn.MaxPool2d(2), nn.ReLU(),
        nn.Flatten(), nn.Linear(320, 50), nn.ReLU(), nn.Linear(50, 10), nn.LogSoftmax(dim=1),
    )  # fmt: skip
    reference_optimizer = torch.optim.SGD(reference.parameters(), lr=0.01, momentum=0.5)
    initial = [parameter.detach().clone() for parameter in reference.parameters()]
    with ag.scope():
        model = ag.model_create(device)
        weights = [
            ag.model_add_parameter(model, str(i), upload(ag, device, value))
            for i, value in enumerate(initial)
        ]
        optimizer = ag.sgd(model, 0.01, 0.5)

    def forward(x):
        x = ag.relu(ag.max_pool2d(ag.conv2d(x, *weights[0:2], None), (2,), None))
        x = ag.relu(ag.max_pool2d(ag.conv2d(x, *weights[2:4], None), (2,), None))
        x = ag.relu(ag.linear(ag.view(x, (-1, 320)), *weights[4:6]))
        return ag.log_softmax(ag.linear(x, *weights[6:8]), 1)

    for _ in range(3):
        images, labels = torch.randn(64, 1, 28, 28), torch.randint(10, (64,))
        reference_optimizer.zero_grad()
        expected = functional.nll_loss(reference(images), labels)
        expected.backward()
        reference_optimizer.step()
        with ag.scope():
            ag.zero_grad(optimizer)
            output = forward(upload(ag, device, images))
            loss = ag.keep(ag.nll_loss(output, upload(ag, device, labels), MEAN))
            ag.backward(loss)
            ag.step(optimizer)
        torch.testing.assert_close(take(ag, loss), expected.detach())

    # Changes are compared, not weights, so that a missed update is an error of 1.
    for weight, expected, before in zip(weights, reference.parameters(), initial, strict=True):
        error = (download(ag, weight) - expected).norm() / (expected - before).norm()
        assert error < 1e-3
    ag.optimizer_free(optimizer)
    ag.model_free(model)


def promotion_operands():
    """Each dtype with dimensions and without, and Python's numbers: they rank differently."""
    tensors = [torch.tensor(value).to(dtype) for dtype in DTYPES for value in ([1, 2, 7], 3)]
    for left, right in itertools.product([*tensors, 2, 2.5], repeat=2):
        if torch.is_tensor(left) or torch.is_tensor(right):
            yield left, right


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "lt"])
def test_type_promotion(ag, device, name):
    def operand(value):
        if torch.is_tensor(value):
            return upload(ag, device, value)
        return ag.number(value) if isinstance(value, float) else ag.integer(value)

    for left, right in promotion_operands():
        try:
            is_swapped = name == "lt" and not torch.is_tensor(left)  # torch.lt takes a tensor first
            expected = torch.gt(right, left) if is_swapped else getattr(torch, name)(left, right)
        except (RuntimeError, NotImplementedError):
            with pytest.raises(EngineError, match="bool"), ag.scope():
                getattr(ag, name)(operand(left), operand(right))
            continue
        with ag.scope():
            actual = download(ag, getattr(ag, name)(operand(left), operand(right)))
        torch.testing.assert_close(actual, expected, msg=f"{left!r}, {right!r}: {actual!r}")


@pytest.mark.parametrize(
    ("outputs", "window", "options"),
    [
        (5, (3, 3), {}),
        (7, (1, 1), {}),
        (4, (1, 1), {"stride": (3, 2), "padding": (2, 1)}),
        (20, (5, 2), {"stride": (2, 3), "padding": (2, 0)}),
        (3, (3, 2), {"dilation": (2, 3), "padding": (1, 3)}),
        (4, (3, 3), {"groups": 2, "stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}),
        (12, (3, 3), {"groups": 6, "padding": (1, 1)}),
        (2, (11, 14), {}),
    ],
    ids=str,
)
def test_conv2d(ag, device, outputs, window, options):
    weight = torch.randn(outputs, 6 // options.get("groups", 1), *window)
    assert_same_both_ways(
        ag,
        device,
        lambda *tensors: ag.conv2d(*tensors, ConvOptions(**options)),
        lambda *tensors: functional.conv2d(*tensors, **options),
        [torch.randn(3, 6, 11, 14), weight, torch.randn(outputs)],
    )


POOLINGS = [
    ((2, 2), {}),
    ((3, 2), {"stride": (1, 2)}),
    ((2, 2), {"stride": (3, 4)}),
    ((3, 3), {"stride": (2, 2), "padding": (1, 1)}),
    ((3, 4), {"stride": (3, 3), "padding": (1, 0), "ceil_mode": True}),
    ((2, 2), {"padding": (1, 1), "ceil_mode": True}),
]


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(
    ("window", "options"), [*POOLINGS, ((3, 2), {"dilation": (2, 3), "stride": (1, 2)})], ids=str
)
def test_max_pool2d(ag, device, window, options, ties):
    images = torch.randn(2, 3, 11, 14)
    assert_same_both_ways(
        ag,
        device,
        lambda x: ag.max_pool2d(x, window, PoolOptions(**options)),
        lambda x: functional.max_pool2d(x, window, **options),
        [images.round() if ties else images],
    )


@pytest.mark.parametrize("exclude", [False, True])
@pytest.mark.parametrize(("window", "options"), POOLINGS, ids=str)
def test_avg_pool2d(ag, device, window, options, exclude):
    assert_same_both_ways(
        ag,
        device,
        lambda x: ag.avg_pool2d(x, window, PoolOptions(**options, exclude_padding=exclude)),
        lambda x: functional.avg_pool2d(x, window, **options, count_include_pad=not exclude),
        [torch.randn(2, 3, 11, 14)],
    )
