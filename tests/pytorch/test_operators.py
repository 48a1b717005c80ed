"""The operators that run on the device, with their gradients. A fallback is an error here."""

import math

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE, agrees, values

# Sums of a few hundred float32 terms, in another order than the CPU's.
SUMS = {"rtol": 1e-4, "atol": 1e-4}


def test_unary_functions():
    names = "abs neg sign floor ceil round relu reciprocal sqrt rsqrt exp log log1p sin cos tanh"
    functions = [getattr(torch, name) for name in names.split()] + [torch.sigmoid, F.silu]
    agrees(lambda x: [f(x) for f in functions], values(5, 8).t()[1:], gradients=True)
    edges = torch.tensor([0.0, -0.0, math.inf, -math.inf, math.nan, 1.0])
    tests = [torch.isnan, torch.isposinf, torch.isneginf, torch.isfinite, torch.logical_not]
    agrees(lambda x: [f(x) for f in functions + tests], edges)


def test_arithmetic_broadcasts():
    def arithmetic(a, b):
        plain = [a + b, a - b, a * b, a / b, 2 - a, a.abs() ** b, a**2, 2**a, a.maximum(b)]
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


def test_channels_last_is_kept():
    x = values(2, 4, 6, 6).to(DEVICE, memory_format=torch.channels_last)
    for result in (x + 1, F.conv2d(x, x[:, :, :3, :3]), F.max_pool2d(x, 2), torch.cat([x, x], 1)):
        assert result.is_contiguous(memory_format=torch.channels_last)


def test_layer_norm():
    def norms(x, weight, bias):
        return F.layer_norm(x, (4, 5), weight, bias), F.layer_norm(x + 100, (5,))

    agrees(norms, values(3, 4, 5), values(4, 5), values(4, 5), gradients=True, **SUMS)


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


def test_attention():
    allowed = torch.rand(5, 6) < 0.7
    allowed[2] = False

    def attend(query, key, value, allowed):
        options = [{}, {"is_causal": True}, {"attn_mask": allowed, "scale": 0.3}]
        return [F.scaled_dot_product_attention(query, key, value, **each) for each in options]

    operands = values(2, 5, 3, 4).transpose(1, 2), values(2, 3, 6, 4), values(2, 3, 6, 4)
    agrees(attend, *operands, allowed, gradients=True, **SUMS)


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


@pytest.mark.parametrize(
    "make",
    [
        lambda parameters: torch.optim.SGD(parameters, 0.1, momentum=0.9, weight_decay=0.01),
        lambda parameters: torch.optim.AdamW(parameters, 0.1),
        lambda parameters: torch.optim.RMSprop(parameters, 0.1),
    ],
)
def test_foreach_optimizers(make):
    def train(*parameters):
        optimizer = make(parameters)
        for _ in range(3):
            for parameter in parameters:
                parameter.grad = parameter.sin()
            torch.nn.utils.clip_grad_norm_(parameters, 0.5)
            optimizer.step()
        return parameters

    agrees(train, values(4, 3), values(5), values(), **SUMS)


def test_foreach_writes_are_seen_by_autograd():
    x = torch.ones(3, device=DEVICE, requires_grad=True)
    factor = torch.ones(3, device=DEVICE)
    product = x * factor
    torch._foreach_mul_([factor], 2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def test_a_chain_is_one_kernel():
    x = values(64, 64).to(DEVICE)
    before = torch.anygpu.stats()["kernels"]
    result = torch.sigmoid(x * x + 1).t().relu().sum(0)
    assert torch.anygpu.stats()["kernels"] - before == 1
    assert result.shape == (64,)


def test_roots_at_the_edges():
    agrees(lambda x: (x**0.5, x**-0.5), torch.tensor([-math.inf, -0.0, 4.0]))


def test_attention_under_vmap():
    agrees(torch.vmap(lambda x: F.scaled_dot_product_attention(x, x, x)), values(3, 1, 2, 4, 8))


def test_an_encoder_evaluates_with_a_padding_mask():
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, 1).eval()

    @torch.no_grad()
    def encode(x, padding):
        return encoder.to(x.device)(x, src_key_padding_mask=padding)

    agrees(encode, values(2, 3, 8), torch.tensor([[False, False, True], [False] * 3]), **SUMS)
