"""Run with ANYGPU_CHECK=1. A disagreement of a known size is made by changing the CPU's kernel."""

import contextlib

import anygpu  # noqa: F401
import pytest
import torch
import torch.nn.functional as F

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously registered kernel")

FLOATS = [torch.float32, torch.float16, torch.bfloat16]


@pytest.fixture(autouse=True)
def strict_and_seeded(monkeypatch):
    monkeypatch.setenv("ANYGPU_FALLBACK", "error")
    torch.manual_seed(0)


def values(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).to("anygpu")


@contextlib.contextmanager
def cpu_kernel(overload, replacement):
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(overload, replacement, "CPU")
        yield


@contextlib.contextmanager
def counted(outcome, *names):
    before = torch.anygpu.check_stats()[outcome]
    yield
    after = torch.anygpu.check_stats()[outcome]
    assert [name for name in names if after.get(name, 0) == before.get(name, 0)] == []


def into_new(operator, *arguments, **options):
    """The out= form, which a replaced functional form leaves as it was."""
    return operator(*arguments, **options, out=arguments[0].new_empty(0))


@pytest.mark.parametrize(
    ("dtype", "error"),
    [(torch.float64, 1e-14), (torch.float32, 4e-6), (torch.float16, 4e-3), (torch.bfloat16, 3e-2)],
    ids=str,
)
def test_a_small_error_in_one_small_element_is_caught(dtype, error):
    def exp(x):
        result = into_new(torch.exp, x)
        result[1, 0] *= 1 + error
        return result

    x = torch.tensor([[5.0, 1.0], [-8.0, 0.5]], dtype=dtype).to("anygpu")
    with cpu_kernel("exp", exp), pytest.raises(RuntimeError, match=r"1 of 4 .* at \[1, 0\]"):
        x.exp()


def test_a_term_that_is_lost_from_a_product_is_caught():
    left, right = values(20, 3000), values(3000, 20)
    with (
        cpu_kernel("mm", lambda a, b: into_new(torch.mm, a[:, 1:], b[1:])),
        pytest.raises(RuntimeError, match=r"aten::mm .*\n.*checked.py:\d+\n"),
    ):
        left @ right


def test_a_wrong_dtype_is_caught():
    with (
        cpu_kernel("exp", lambda x: into_new(torch.exp, x.double())),
        pytest.raises(RuntimeError, match=r"is float32\[3\] here, float64\[3\] on the CPU"),
    ):
        values(3).exp()


def test_a_wrong_index_is_caught():
    with (
        cpu_kernel("argmax", lambda x, *rest: x.argmin()),
        pytest.raises(RuntimeError, match="1 here, 0 on the CPU"),
    ):
        torch.tensor([1.0, 2.0]).to("anygpu").argmax()


def test_a_step_of_a_foreach_operator_is_caught():
    with (
        cpu_kernel("sqrt_", lambda x: x),
        pytest.raises(RuntimeError, match="aten::sqrt_ disagrees"),
    ):
        torch._foreach_sqrt_([values(3).abs()])


def test_running_statistics_are_compared():
    def batch_norm(x, weight, bias, mean, variance, training, momentum, eps):
        legit = torch.ops.aten._native_batch_norm_legit
        return legit(x, weight, bias, mean, variance, training, 2 * momentum, eps)

    with (
        cpu_kernel("native_batch_norm", batch_norm),
        pytest.raises(RuntimeError, match=r"running_mean, float32\[3\], differs"),
    ):
        torch.nn.BatchNorm1d(3).to("anygpu")(values(8, 3))


def test_what_the_cpu_cannot_repeat_is_told(capfd):
    with (
        cpu_kernel("cos", lambda x: x.view(7)),
        counted("uncompared", "aten::cos"),
    ):
        values(3).cos()
    assert "aten::cos is not checked" in capfd.readouterr().err


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_cancellation_and_long_sums_raise_no_alarm(dtype):
    x = values(4, 50000, dtype=dtype)
    both_signs = torch.cat([x, -x], 1)
    with counted("agreed", "aten::sum", "aten::cumsum", "aten::mm", "aten::var", "aten::lerp"):
        both_signs.sum(1)
        both_signs.cumsum(1)
        both_signs @ torch.cat([x, x], 1).t()
        (x + 100).var(1)
        torch.lerp(x, -2 * x, 1 / 3)
        F.gelu(4 * x)
        (8 * x.view(-1, 5)).log_softmax(1)
        F.cross_entropy(30 * x, x.argmax(1))


def test_casts_are_checked_but_overflow_is_not_judged():
    x = torch.tensor([1.5, -3e30, float("nan"), 300]).to("anygpu")
    with counted("agreed", "aten::_to_copy", "aten::copy_"):
        for dtype in (torch.int64, torch.uint8, torch.bool, *FLOATS):
            x.to(dtype)
            x.new_empty(4, 2, dtype=dtype)[:, 0].copy_(x)


ATTENTION = "aten::_scaled_dot_product_fused_attention_overrideable"


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("kind", ["causal", "masked", "dropping"])
def test_attention(dtype, kind):
    query, key, value = (values(2, h, 70, 16, dtype=dtype).requires_grad_() for h in (4, 2, 2))
    mask = values(70, 70) > 0
    mask[3] = False
    options = {
        "causal": {"is_causal": True},
        "masked": {"attn_mask": mask, "scale": 0.5},
        "dropping": {"dropout_p": 0.5},
    }
    with counted("random" if kind == "dropping" else "agreed", ATTENTION, f"{ATTENTION}_backward"):
        result = F.scaled_dot_product_attention(query, key, value, enable_gqa=True, **options[kind])
        result.backward(values(*result.shape, dtype=dtype))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_linear_and_cross_entropy(dtype, reduction):
    layer, x = torch.nn.Linear(16, 1024).to("anygpu"), values(4, 64, 16).requires_grad_()
    targets = torch.randint(1024, (256,)).to("anygpu")
    names = "aten::linear", "anygpu::fused_cross_entropy"
    with counted("agreed", *names, *(f"{name}_backward" for name in names)):
        with torch.autocast("anygpu", dtype, enabled=dtype != torch.float32):
            loss = F.cross_entropy(layer(x).flatten(0, 1), targets, reduction=reduction)
        loss.sum().backward()


NORMS = {
    "aten::native_layer_norm": lambda: torch.nn.LayerNorm(5),
    "aten::_fused_rms_norm": lambda: torch.nn.RMSNorm((4, 5)),
    "aten::native_group_norm": lambda: torch.nn.GroupNorm(2, 4),
    "aten::native_batch_norm": lambda: torch.nn.BatchNorm1d(4),
}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", NORMS)
def test_norms(dtype, name):
    norm, x = NORMS[name]().to("anygpu", dtype), values(6, 4, 5, dtype=dtype).requires_grad_()
    with counted("agreed", name, f"{name}_backward"):
        norm(x).sum().backward()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.AdamW])
def test_convolutions_and_fused_optimizers(dtype, optimizer):
    layer = torch.nn.Conv2d(3, 8, 3).to("anygpu", dtype)
    steps = optimizer(layer.parameters(), fused=True)
    names = "convolution_overrideable", "convolution_backward_overrideable"
    with counted(
        "agreed", *(f"aten::{n}" for n in (*names, f"_fused_{optimizer.__name__.lower()}_"))
    ):
        layer(values(2, 3, 9, 9, dtype=dtype)).square().mean().backward()
        steps.step()


SELECTIONS = {
    "aten::topk": lambda x: (x.topk(9), x.topk(3, 0, largest=False, sorted=False)),
    "aten::sort": lambda x: (x.sort(), x.sort(0, descending=True)),
    "aten::kthvalue": lambda x: (x.kthvalue(7), x.kthvalue(2, 0, keepdim=True)),
    "aten::median": lambda x: (x.median(1), x.median(), x[0].median(0)),
    "aten::nanmedian": lambda x: x.nanmedian(-1),
    "aten::mode": lambda x: x.nan_to_num().mode(),
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_a_tie_is_no_disagreement(name, monkeypatch):
    monkeypatch.setenv("ANYGPU_FALLBACK", "quiet")
    x = torch.randint(3, (6, 40)).float()
    x[2, ::5] = float("nan")
    with counted("agreed", name):
        SELECTIONS[name](x.to("anygpu"))


def test_an_index_of_another_value_is_no_tie():
    def topk(x, k, *rest, values, indices):
        return values.copy_(x.sort(descending=True).values[:k]), indices.copy_(torch.arange(k))

    with (
        cpu_kernel("topk.values", topk),
        pytest.raises(RuntimeError, match=r"result 1, int64\[2\]"),
    ):
        torch.tensor([1.0, 5.0, 5.0, 7.0]).to("anygpu").topk(2)


def test_what_was_not_asked_for_is_no_disagreement():
    x = torch.randint(3, (6, 4)).to("anygpu")
    with counted("agreed", "aten::unique_dim", "aten::unique_consecutive", "aten::_unique2"):
        x.unique(dim=0), x.unique_consecutive(), x.unique(return_counts=True)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_rounded_coordinates_are_no_disagreement(mode):
    image, grid = values(2, 3, 9, 20).requires_grad_(), values(2, 30, 30, 2).requires_grad_()
    with counted("agreed", "aten::grid_sampler_2d", "aten::grid_sampler_2d_backward"):
        result = F.grid_sample(image, grid, mode, "border", align_corners=False)
        result.backward(values(*result.shape))
