"""What runs on PyTorch's CPU says so, and bad calls raise what PyTorch raises."""

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE, agrees, values


def test_a_fallback_is_counted_and_announced_once(fallbacks, monkeypatch, capfd):
    monkeypatch.setenv("ANYGPU_FALLBACK", "warn")
    agrees(lambda x: [torch.linalg.ldl_factor(x)[0] for _ in range(2)], values(4, 4))
    assert fallbacks() == {"aten::linalg_ldl_factor_ex": 2}
    assert capfd.readouterr().err == (
        "anygpu: aten::linalg_ldl_factor_ex runs on the CPU since anygpu has no kernel for it, "
        "which is slower\n"
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: x.cfloat().asinh(), "it is given a tensor of complex64"),
        (lambda x: x.to_sparse() @ x.to_sparse(), "it is given a Sparse tensor of float32"),
        (lambda x: x.view([1] * 15 + [2, 2]).exp(), "it is given a tensor of 17 dimensions"),
        (lambda x: F.avg_pool2d(x.long()[None], 2), r"not take self=int64\[1, 2, 2\], kernel_size"),
    ],
)
def test_a_fallback_names_the_input_that_caused_it(call, cause):
    with pytest.raises(NotImplementedError, match=cause):
        call(torch.ones(2, 2, device=DEVICE))


def test_a_forbidden_fallback_changes_nothing():
    x = torch.ones(3, dtype=torch.complex64, device=DEVICE)
    with pytest.raises(NotImplementedError, match=r"aten::asinh.*ANYGPU_FALLBACK=error"):
        x.asinh_()
    assert x.tolist() == [1, 1, 1]


def test_fallbacks_write_through_views_and_resize_outputs(fallbacks):
    def write(x):
        x[1:, ::2].asinh_()
        return x, torch.cumprod(x, 0, out=x.new_empty(0)), tuple(torch.linalg.ldl_factor(x[:, :3]))

    agrees(write, torch.view_as_complex(values(3, 4, 2)))
    assert {"aten::asinh", "aten::cumprod", "aten::linalg_ldl_factor_ex"} <= set(fallbacks())


def test_convolutions_can_fall_back(fallbacks):
    def convolve(x, weight, bias):
        return F.conv_transpose3d(x, weight, bias, output_padding=1, dilation=2)

    agrees(convolve, values(1, 2, 3, 3, 3), values(2, 2, 2, 2, 2), values(2), gradients=True)
    assert set(fallbacks()) == {"aten::convolution", "aten::convolution_backward"}


def test_random_fallbacks_follow_the_device_generator(fallbacks):
    def draw(seed):
        torch.anygpu.manual_seed(seed)
        return [
            torch.randint(99, (50,), dtype=torch.uint16, device=DEVICE).tolist() for _ in range(2)
        ]

    host_state = torch.get_rng_state()
    first, second = draw(1)
    assert draw(1) == [first, second]
    assert first != second
    assert draw(2)[0] != first
    assert torch.equal(torch.get_rng_state(), host_state)
    assert fallbacks() == {"aten::random_": 6}


BAD_CALLS = {
    "broadcast": lambda x: x + x[:, :2],
    "in_place_broadcast": lambda x: x[0].clone().add_(x),
    "matmul": lambda x: x @ x,
    "matmul_dtypes": lambda x: x @ x.t().double(),
    "linear": lambda x: F.linear(x, x, x[0]),
    "cat": lambda x: torch.cat([x, x.t()]),
    "dimension": lambda x: x.sum(2),
    "view": lambda x: x.t().view(-1),
    "cast": lambda x: x.long().mul_(0.5),
    "bool_subtraction": lambda x: (x > 0) - (x > 0),
    "overlap": lambda x: x.view(-1)[1:].add_(x.view(-1)[:-1]),
    "repeated_target": lambda x: x[0].expand(2, 3).add_(1),
    "loss": lambda x: F.nll_loss(x, x[0].long()),
    "channels": lambda x: F.conv2d(x[None, None], x[None, None].expand(1, 2, 2, 3)),
    "gradient_shape": lambda x: torch.nn.grad.conv2d_weight(
        x[None, None], (1, 1, 2, 2), x.repeat(5, 1, 1, 1)
    ),
    "overflowing_fill": lambda x: x.half().masked_fill(x > 0, -1e9),
    "overflowing_alpha": lambda x: x.byte().add(x.byte(), alpha=300),
    "window": lambda x: F.max_pool2d(x[None], 5),
    "layer_norm": lambda x: F.layer_norm(x, (2,)),
    "batch_norm": lambda x: torch.batch_norm(x, x[0].double(), *[None] * 3, True, 0.1, 1e-5, False),
    "group_norm": lambda x: torch.group_norm(x, 2),
    "gelu": lambda x: F.gelu(x, approximate="roughly"),
    "integer_gelu": lambda x: F.gelu(x.long()),
    "cumsum": lambda x: x.cumsum(2),
    "float_index": lambda x: x[x],
    "index_shapes": lambda x: x[x[0].long(), x[:, 0].long()],
    "mask_shape": lambda x: x[x[0] > 0],
    "empty_resize": lambda x: F.interpolate(x[None, None], (0, 2)),
    "integer_variance": lambda x: x.long().var(),
    "empty_maximum": lambda x: x[:0].amax(0),
}


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_calls_raise_what_the_cpu_raises(call):
    counted = torch.anygpu.stats()["cpu_fallbacks"]
    errors = []
    for device in ("cpu", DEVICE):
        with pytest.raises((RuntimeError, IndexError, ValueError)) as caught:
            call(torch.ones(2, 3, device=device))
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]
    assert torch.anygpu.stats()["cpu_fallbacks"] == counted


@pytest.mark.parametrize("call", [torch.add, torch.mm, torch.atan2, lambda *two: torch.cat(two)])
def test_mixed_devices(call):
    here, there = torch.ones(2, 2, device=DEVICE), torch.ones(2, 2)
    for operands in ((here, there), (there, here)):
        with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
            call(*operands)


def test_a_bad_index_is_reported_and_the_device_goes_on():
    table = torch.ones(4, 2, device=DEVICE)
    with pytest.raises(IndexError, match="index_select: an index is outside the range 0 to 3"):
        F.embedding(torch.tensor([4], device=DEVICE), table).cpu()
    assert table.sum().item() == 8


def test_what_cannot_fit_fails_at_the_call():
    with pytest.raises(torch.OutOfMemoryError, match="exceeds"):
        torch.empty(2**50, device=DEVICE)
