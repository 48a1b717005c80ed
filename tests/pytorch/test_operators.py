"""The operators that run on the device, with their gradients. A fallback is an error here."""

import math

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE, SUMS, agrees, kernels_of, values


def test_unary_functions():
    names = "abs neg sign floor ceil round relu reciprocal sqrt rsqrt exp log log1p sin cos tanh"
    functions = [getattr(torch, name) for name in names.split()]
    functions += [torch.sigmoid, torch.erf, torch.expm1, F.silu]
    agrees(lambda x: [f(x) for f in functions], values(5, 8).t()[1:], gradients=True)
    edges = torch.tensor([0.0, -0.0, math.inf, -math.inf, math.nan, 1.0])
    tests = [torch.isnan, torch.isposinf, torch.isneginf, torch.isfinite, torch.logical_not]
    agrees(lambda x: [f(x) for f in functions + tests], edges)


@pytest.mark.parametrize(("dtype", "units"), [(torch.float32, 4), (torch.float64, 8)])
@pytest.mark.parametrize("function", [torch.erf, torch.expm1])
def test_accuracy_in_units_of_epsilon(function, dtype, units):
    x = torch.cat([torch.linspace(-7, 7, 20001), torch.logspace(-30, 1.9, 500)]).to(dtype)
    actual = function(x.to(DEVICE)).cpu().double()
    tolerance = units * torch.finfo(dtype).eps
    torch.testing.assert_close(actual, function(x.double()), rtol=tolerance, atol=0)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu(approximate):
    def gelu(x):
        return F.gelu(x, approximate=approximate)

    for dtype in (torch.float32, torch.float64, torch.bfloat16):
        agrees(gelu, torch.linspace(-4, 9, 120).view(8, 15).t().to(dtype), gradients=True)
    agrees(gelu, torch.tensor([0.0, math.nan, 1e10, -1e10]))
    agrees(gelu, values(0, 3), gradients=True)
    x = values(64, 64).to(DEVICE)
    assert kernels_of(lambda: gelu(x @ x)) == 1


def test_arithmetic_broadcasts():
    def arithmetic(a, b):
        plain = [a + b, a - b, a * b, a / b, 2 - a, a.abs() ** b, a**2, a**3, 2**a, a.maximum(b)]
        scaled = [a.add(b, alpha=3), a.sub(b, alpha=0.5), a.lerp(b, 0.3), a.lerp(b, 0.9)]
        return plain, scaled, a.addcmul(a, b, value=2), a.addcdiv(a, b, value=-0.5)

    agrees(arithmetic, values(3, 1, 4), values(5, 4), gradients=True, **SUMS)


def test_comparisons_and_selection():
    def select(a, b):
        compared = [a == b, a != 1, a < b, a <= 0, a > 0.5, a >= b, (a > 0) & (b > 0), ~(a > 0)]
        picked = [a.where(a > b, b), a.masked_fill(b > 0, -1), a.clamp(-1, 1), a.clamp(max=0)]
        return compared, picked, a.clamp(min=b), a.masked_select(b > 0), a.tril(1), a.triu(-1)

    agrees(select, values(4, 6).round(), values(6).round())
    agrees(select, values(4, 6, dtype=torch.int64), values(6, dtype=torch.int32))


def test_in_place_and_out_forms_write_through_views():
    def write(base, other):
        base[:, ::2].add_(other).mul_(2).neg_().clamp_(-3, 3)
        base[0].fill_(7)
        base[1:, 1].zero_()
        torch.mm(other.t(), other, out=base[1:, 3:])
        grown = torch.sum(base, 1, out=base.new_empty(0))
        return base, grown, (base > 0).bitwise_not_()

    agrees(write, values(4, 6), values(4, 3))


@pytest.mark.parametrize("dim", [0, -1, (0, 2), None])
def test_reductions(dim):
    def reduce(x):
        norms = [torch.linalg.vector_norm(x, order, dim) for order in (2, 1, 3, math.inf)]
        return x.sum(dim), x.mean(dim, keepdim=True), x.amax(dim or ()), x.var(dim), norms

    agrees(reduce, values(3, 4, 5).transpose(0, 1), gradients=True, **SUMS)


@pytest.mark.parametrize("dim", [1, (0, 2), None])
@pytest.mark.parametrize("correction", [0, 1, 2.5])
def test_variances(dim, correction):
    def spreads(x):
        functions = torch.var, torch.std, torch.var_mean, torch.std_mean
        return [function(x, dim, correction=correction) for function in functions]

    agrees(spreads, values(5, 4, 1500), gradients=True, **SUMS)


@pytest.mark.parametrize("length", [0, 1, 37, 1000])
def test_cumulative_sums(length):
    def sums(x):
        return x.cumsum(0), x.cumsum(-1), x.t().cumsum(0)

    agrees(sums, values(3, length), **SUMS)
    agrees(sums, values(3, length, dtype=torch.bool))
    agrees(lambda x: x.cumsum_(1), values(3, length, dtype=torch.int64) * (2**53 + 1))
    agrees(lambda x: x.cumsum(1), torch.ones(2, length, dtype=torch.bfloat16), rtol=0, atol=0)


@pytest.mark.parametrize("length", [0, 1, 37])
def test_cumulative_sums_in_float64(length):
    agrees(lambda x: x.cumsum(1, dtype=torch.float64), values(3, length), **SUMS)


def test_long_cumulative_sums_stay_on_a_device_that_has_float64(fallbacks):
    agrees(lambda x: x.cumsum(1, dtype=torch.float64), values(3, 1000), **SUMS)
    by_the_scan = fallbacks()
    values(2**17, dtype=torch.float64).to(DEVICE).square().cpu()
    lacks_float64 = fallbacks() != by_the_scan
    assert lacks_float64 or not by_the_scan


def test_cumulative_sums_stay_accurate_and_look_only_backwards():
    agrees(lambda x: x.cumsum(0), torch.full((100_000,), 0.1))
    agrees(lambda x: (x.cumsum(0), x[0].cumsum(0)), torch.tensor([1, math.inf, 2, math.nan]))


def test_extremes_and_logic():
    def extremes(x):
        logic = (x > 0).all(), (x > 0).any(1), (x > -9).all(0, keepdim=True)
        return tuple(x.max(1)), tuple(x.min(0, keepdim=True)), x.max(), x.min(), x.argmax(), logic

    agrees(extremes, values(6, 9, dtype=torch.int64))
    agrees(extremes, values(6, 9).index_fill(1, torch.tensor([4]), math.nan))


def test_softmax():
    def softmaxes(x):
        return x.softmax(0), x.log_softmax(-1), torch._safe_softmax(x, 1)

    agrees(softmaxes, values(7, 33), gradients=True)


def test_products():
    def products(a, b, c):
        plain = a[0] @ b[0], a @ b, a[0] @ b[0, :, 0], a[0, 0] @ b[0, :, 0]
        return plain, F.linear(a, b[0].t(), c), torch.baddbmm(c, a, b, beta=0.5, alpha=2)

    agrees(products, values(2, 5, 7), values(2, 7, 3), values(3), gradients=True, **SUMS)
    poisoned = torch.full((3,), math.nan)
    agrees(lambda a, c: torch.addmm(c, a, a, beta=0), values(3, 3), poisoned)


def test_convolution_and_pooling():
    def images(x, weight, bias):
        return (
            F.conv2d(x, weight, bias, stride=(2, 1), padding=1, groups=2),
            F.conv1d(x[:, :, 0], weight[:, :, 0], dilation=2, groups=2),
            F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
            F.avg_pool2d(x[0], 2, padding=1, count_include_pad=False),
        )

    agrees(images, values(2, 4, 7, 6), values(6, 2, 3, 3), values(6), gradients=True, **SUMS)


@pytest.mark.parametrize(
    "options",
    [{}, {"stride": (2, 3), "padding": 1, "output_padding": (1, 2)}, {"groups": 2, "dilation": 2}],
)
def test_transposed_convolution(options):
    def images(x, weight, bias):
        line = F.conv_transpose1d(x[:, :, 0], weight[:, :, 0], stride=2)
        return F.conv_transpose2d(x, weight, bias, **options), line

    bias = values(3 * options.get("groups", 1))
    agrees(images, values(2, 4, 5, 4), values(4, 3, 3, 2), bias, gradients=True, **SUMS)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": (2, 1, 3), "padding": (3, 0, 1), "groups": 2},
        {"stride": 3, "padding": 2, "dilation": (4, 1, 2)},
    ],
)
def test_convolution_of_volumes(options):
    def volumes(x, weight, bias):
        result = F.conv3d(x, weight, bias, **options)
        return result, F.conv_transpose3d(result, weight, bias[:4], **options)

    x, weight = (
        values(2, 4, 6, 5, 7).transpose(2, 3),
        values(6, 4 // options.get("groups", 1), 3, 2, 2),
    )
    agrees(volumes, x, weight / 8, values(6), gradients=True, **SUMS)


@pytest.mark.parametrize(
    "options",
    [{"scale_factor": 2}, {"scale_factor": (4, 1)}, {"scale_factor": (1.7, 3)}, {"size": (3, 11)}],
)
def test_nearest_resizing(options):
    def resize(x):
        return F.interpolate(x, **options), F.interpolate(x[0], scale_factor=2.5)

    agrees(resize, values(2, 3, 6, 5).transpose(2, 3), gradients=True)
    agrees(lambda x: F.interpolate(x, **options), values(0, 3, 5, 6), gradients=True)
    agrees(resize, values(2, 3, 5, 6, dtype=torch.uint8))


@pytest.mark.parametrize("size", [1, (3, 7), (4, 3), (13, 9), (6, 7)])
def test_adaptive_average_pooling(size):
    def pool(x):
        return [F.adaptive_avg_pool2d(images, size) for images in (x, x[0], x[:0])]

    agrees(pool, values(2, 3, 6, 7), gradients=True)
    agrees(pool, values(2, 3, 6, 7).index_fill(3, torch.tensor([2]), math.inf))


def test_channels_last_is_kept():
    x = values(2, 4, 6, 6).to(DEVICE, memory_format=torch.channels_last)
    results = [x + 1, F.conv2d(x, x[:, :, :3, :3]), F.max_pool2d(x, 2), torch.cat([x, x], 1)]
    results += [F.interpolate(x, scale_factor=2), F.adaptive_avg_pool2d(x, 4), F.gelu(x)]
    results += [F.batch_norm(x, None, None, training=True), F.conv_transpose2d(x[:, :2], x)]
    for result in results:
        assert result.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_losses(reduction):
    def losses(x, target):
        weight = torch.arange(1.0, 5.0, device=x.device)
        return (
            F.cross_entropy(x, target, reduction=reduction),
            F.nll_loss(x, target, weight, reduction=reduction),
            F.cross_entropy(x.t()[None, :, None], target[None, None], reduction=reduction),
            F.mse_loss(x, x.flatten().view_as(x).sin(), reduction=reduction),
        )

    agrees(losses, values(5, 4), torch.tensor([0, 3, -100, 1, 3]), gradients=True)


@pytest.mark.parametrize("classes", [4099, 3 * 4099])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_cross_entropy_of_many_scores(reduction, classes):
    def losses(x, target, weight):
        plain = F.cross_entropy(x + 1000, target, reduction=reduction)
        return plain, F.cross_entropy(x, target, weight.detach(), reduction=reduction)

    scores, target = values(64, classes), torch.randint(classes // 2, (64,))
    scores[1, classes // 2 :], target[2] = -math.inf, -100
    agrees(losses, scores, target, torch.rand(classes), gradients=True, rtol=1e-4, atol=1e-6)


def test_cross_entropy_of_many_scores_has_a_second_derivative():
    def slope(x, target):
        return torch.autograd.grad(F.cross_entropy(x, target), x, create_graph=True)

    agrees(
        slope, values(64, 4096), torch.randint(4096, (64,)), gradients=True, rtol=1e-3, atol=1e-7
    )


def test_cross_entropy_under_autocast_stores_no_probabilities():
    scores, target = values(64, 4096, dtype=torch.bfloat16), torch.randint(4096, (64,))
    on_device = scores.to(DEVICE).requires_grad_()
    before = torch.anygpu.memory_allocated()
    with torch.autocast(DEVICE, torch.bfloat16):
        loss = F.cross_entropy(on_device, target.to(DEVICE))
    assert torch.anygpu.memory_allocated() - before < scores.nbytes / 100
    loss.backward()
    expected = F.cross_entropy(scores.requires_grad_().float(), target)
    expected.backward()
    torch.testing.assert_close(loss.cpu(), expected)
    torch.testing.assert_close(on_device.grad.cpu(), scores.grad, rtol=1e-2, atol=0)


@pytest.mark.parametrize("count", [0, 1, 37, 9000])
def test_embedding_adds_repeated_rows(count):
    index = torch.randint(11, (count,))
    agrees(
        lambda table, index: F.embedding(index, table, padding_idx=2),
        values(11, 6),
        index,
        gradients=True,
        **SUMS,
    )


def test_gathering_and_joining():
    def rearrange(x, index):
        picked = x.gather(1, index), x.index_select(1, index[0]), x.index_select(0, index[0, 0])
        joined = torch.cat([x, index, x.new_empty(0)], 1), torch.stack([x, x * 2], -1)
        return picked, joined, torch.arange(1, 2, 0.1, device=x.device)

    agrees(rearrange, values(3, 5), torch.randint(3, (3, 2)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.int64, torch.bool])
def test_indexing_by_tensors(dtype):
    def pick(x, rows, columns, mask):
        single = x[rows], x[:, columns.int()], x[..., rows[0]], x[rows[:0]], x[[0, -1]]
        several = x[rows, columns], x[:, rows, columns], x[rows, :, columns], x[rows, rows, rows]
        return single, several, x[mask], x[:, mask[0]], x[mask[:, 0], :, rows[0]], x[rows.cpu()]

    indices = torch.tensor([[2], [-3]]), torch.tensor([0, -1, 3, 3]), values(3, 4) > 0
    agrees(pick, values(4, 4, 6, dtype=dtype).transpose(0, 1)[1:, :, 1:], *indices)


@pytest.mark.parametrize("bad", [3, -4, 2**40])
def test_each_index_is_checked(bad):
    x, index = torch.ones(5, 3, device=DEVICE), torch.tensor([bad], device=DEVICE)
    for rows in (slice(None), torch.ones_like(index)):
        with pytest.raises(IndexError, match="index: an index is outside the range"):
            x[rows, index].cpu()


def test_membership():
    def members(x, chosen):
        others = torch.isin(x, 3), torch.isin(x, chosen[:0]), torch.isin(x[0, 0], chosen)
        return torch.isin(x.t(), chosen), torch.isin(x, chosen[0, 0], invert=True), others

    agrees(members, values(4, 5, dtype=torch.int64), values(2, 3, dtype=torch.int32))
    agrees(members, values(4, 5).round(), torch.tensor([[0, math.nan, 1]]))


def test_padding_and_repeating():
    def grow(x):
        return F.pad(x, (1, 2, 0, -1), value=3), x.repeat(2, 1, 3), x.repeat(0, 2)

    agrees(grow, values(3, 4).t(), gradients=True)


def test_attention():
    allowed = torch.rand(5, 6) < 0.7
    allowed[2] = False

    def attend(query, key, value, allowed):
        options = [{}, {"is_causal": True}, {"attn_mask": allowed, "scale": 0.3}]
        return [F.scaled_dot_product_attention(query, key, value, **each) for each in options]

    operands = values(2, 5, 3, 4).transpose(1, 2), values(2, 3, 6, 4), values(2, 3, 6, 4)
    agrees(attend, *operands, allowed, gradients=True, **SUMS)


def test_attention_with_grouped_heads_is_one_kernel_and_stores_no_scores():
    def attend(query, key, value):
        return F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)

    operands = values(2, 6, 5, 4), values(2, 2, 7, 4), values(2, 2, 7, 3)
    agrees(attend, *operands, gradients=True, **SUMS)
    on_device = [operand.to(DEVICE) for operand in operands]
    assert kernels_of(lambda: attend(*on_device)) == 1


def test_attention_drops_the_same_weights_in_backward():
    query, key = values(1, 2, 8, 4).to(DEVICE), values(1, 2, 8, 4).to(DEVICE)
    value = torch.eye(8).expand(1, 2, 8, 8).to(DEVICE).requires_grad_()
    weights = F.scaled_dot_product_attention(query, key, value, dropout_p=0.5)
    weights.sum().backward()
    assert 0.3 < (weights == 0).float().mean().item() < 0.7
    torch.testing.assert_close(value.grad[..., 0].cpu(), weights.sum(2).cpu())


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_recurrent_layers(kind):
    layer = kind(3, 4)
    agrees(lambda x: layer.to(x.device)(x)[0], values(3, 2, 3), gradients=True, **SUMS)


def test_a_chain_is_one_kernel():
    x = values(64, 64).to(DEVICE)
    assert kernels_of(lambda: torch.sigmoid(x * x + 1).t().relu().sum(0)) == 1


def test_an_infinite_gradient_at_a_flat_spot():
    def gradient(function, x):
        return torch.autograd.grad(function(x.requires_grad_()), x, torch.full_like(x, math.inf))

    functions = [F.relu, F.hardtanh, F.hardsigmoid, F.hardswish, F.softshrink, F.softplus]
    functions += [F.logsigmoid, lambda x: F.leaky_relu(x, 0)]
    points = torch.tensor([-200, -4, 0.25, 4, 200])
    agrees(lambda x: [gradient(function, x.clone()) for function in functions], points)


def test_roots_at_the_edges():
    agrees(lambda x: (x**0.5, x**-0.5), torch.tensor([-math.inf, -0.0, 4.0]))


def test_attention_trains_under_compile():
    attend = torch.compile(lambda x: F.scaled_dot_product_attention(x, x, x), backend="aot_eager")
    agrees(attend, values(1, 2, 4, 8), gradients=True, **SUMS)


@pytest.mark.usefixtures("fallbacks")  # forward derivatives make their zeros on the CPU
def test_attention_has_a_forward_derivative_in_its_mask():
    forward, kinds = torch.autograd.forward_ad, torch.nn.attention.SDPBackend

    def along_the_mask(x, mask):
        fused = [] if x.is_cpu else [kinds.OVERRIDEABLE]  # the CPU's own has no such rule
        with forward.dual_level(), torch.nn.attention.sdpa_kernel([*fused, kinds.MATH]):
            result = F.scaled_dot_product_attention(x, x, x, forward.make_dual(mask, mask))
            return forward.unpack_dual(result).tangent

    agrees(along_the_mask, values(1, 2, 4, 8), values(4, 4))


def test_attention_under_vmap():
    agrees(torch.vmap(lambda x: F.scaled_dot_product_attention(x, x, x)), values(3, 1, 2, 4, 8))


def test_an_encoder_evaluates_with_a_padding_mask():
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, 1).eval()

    @torch.no_grad()
    def encode(x, padding):
        return encoder.to(x.device)(x, src_key_padding_mask=padding)

    agrees(encode, values(2, 3, 8), torch.tensor([[False, False, True], [False] * 3]), **SUMS)
