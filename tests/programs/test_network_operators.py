"""The operators of transformers and their kin, with their gradients, against PyTorch's CPU."""

import ctypes

import pytest
import torch
from library import (
    BFLOAT16,
    FLOAT16,
    MEAN,
    NO_REDUCTION,
    SUM,
    AttentionOptions,
    EngineError,
    Handle,
    InterpolateOptions,
    RunningMoments,
    struct,
)
from tensors import DTYPES, assert_same_both_ways, download, upload
from torch.nn import functional

pytestmark = pytest.mark.usefixtures("seeded")

ROWS = torch.tensor([[4, 0, 4], [2, 4, 1]])
DISTINCT = torch.tensor([[4, 0, 3], [2, 4, 1]])
CLASSES = torch.tensor([3, -100, 0, 6, -100])
REDUCTIONS = {MEAN: "mean", SUM: "sum", NO_REDUCTION: "none"}

# Our function's name, its arguments, and PyTorch's function of the same ones. A tuple is the shape
# of an input, and a tensor is a constant.
CASES = [
    ("embedding", [(5, 7), ROWS], lambda table, index: functional.embedding(index, table)),
    ("gather", [(3, 5), 1, ROWS], torch.gather),
    ("index_select", [(2, 5, 3), -2, ROWS[0]], torch.index_select),
    ("scatter", [(2, 5), 1, DISTINCT, (2, 3)], torch.scatter),
    ("scatter_add", [(3, 5), -1, ROWS, (2, 3)], torch.scatter_add),
    ("index_copy", [(2, 5, 3), 1, ROWS[1], (2, 3, 3)], torch.index_copy),
    ("index_add", [(2, 5, 3), -2, ROWS[0], (2, 3, 3)], torch.index_add),
    ("cumsum", [(3, 70), 1], torch.cumsum),
    ("cumprod", [(9, 3), 0], torch.cumprod),
    ("logcumsumexp", [(3, 70), -1], torch.logcumsumexp),
    ("solve", [(2, 3, 3), (2, 3, 2)], torch.linalg.solve),
    (
        "solve_triangular",
        [(3, 3), (3, 2), True],
        lambda a, b, upper: torch.linalg.solve_triangular(a, b, upper=upper),
    ),
    ("fft", [(3, 6, 2)], lambda x: torch.view_as_real(torch.fft.fft(torch.view_as_complex(x)))),
    ("ifft", [(5, 2)], lambda x: torch.view_as_real(torch.fft.ifft(torch.view_as_complex(x)))),
    ("rfft", [(3, 6)], lambda x: torch.view_as_real(torch.fft.rfft(x))),
    ("rfft", [(7,)], lambda x: torch.view_as_real(torch.fft.rfft(x))),
    ("irfft", [(3, 5, 2), 6], lambda x, n: torch.fft.irfft(torch.view_as_complex(x), n)),
    ("irfft", [(4, 2), 7], lambda x, n: torch.fft.irfft(torch.view_as_complex(x), n)),
    ("flip", [(2, 3, 4), [0, -1]], torch.flip),
    ("roll", [(3, 5), -7, -1], torch.roll),
    ("tril", [(2, 4, 5), -1], torch.tril),
    ("triu", [(2, 4, 5), 1], torch.triu),
    (
        "layer_norm",
        [(2, 3, 40), (40,), (40,), 1e-3],
        lambda x, *rest: functional.layer_norm(x, (40,), *rest),
    ),
    (
        "layer_norm",
        [(9,), None, None, 1e-5],
        lambda x, *rest: functional.layer_norm(x, (9,), *rest),
    ),
    ("rms_norm", [(3, 40), (40,), 1e-2], lambda x, *rest: functional.rms_norm(x, (40,), *rest)),
    ("group_norm", [(2, 6, 3, 5), 3, (6,), (6,), 1e-3], functional.group_norm),
    ("group_norm", [(2, 6), 1, None, None, 1e-3], functional.group_norm),
    (
        "batch_norm",
        [(4, 3, 5), (3,), (3,), None, True, 1e-3],
        lambda x, w, b, *_: functional.batch_norm(x, None, None, w, b, True, eps=1e-3),
    ),
    ("gelu", [(4, 33), False], lambda x, _: functional.gelu(x)),
    ("gelu", [(4, 33), True], lambda x, _: functional.gelu(x, approximate="tanh")),
    ("leaky_relu", [(4, 33), 0.2], functional.leaky_relu),
    ("elu", [(4, 33), 1.5], functional.elu),
    ("softplus", [(4, 33), 12.0], functional.softplus),
    ("hardshrink", [(4, 33), 0.4], functional.hardshrink),
    ("softshrink", [(4, 33), 0.4], functional.softshrink),
    ("logit", [(4, 33), 0.125], torch.logit),
    ("prelu", [(2, 3, 4, 5), (3,)], functional.prelu),
    ("prelu", [(9,), (1,)], functional.prelu),
    ("glu", [(4, 6, 3), -2], functional.glu),
    *(
        (
            "huber_loss",
            [(5, 7), (5, 7), 0.7, code],
            lambda x, y, delta, code: functional.huber_loss(x, y, REDUCTIONS[code], delta),
        )
        for code in REDUCTIONS
    ),
    *(
        (
            "cross_entropy",
            [(5, 7), CLASSES, code],
            lambda x, y, code: functional.cross_entropy(x, y, reduction=REDUCTIONS[code]),
        )
        for code in REDUCTIONS
    ),
]


@pytest.mark.parametrize(("name", "arguments", "theirs"), CASES, ids=[case[0] for case in CASES])
def test_values_and_gradients(ag, device, name, arguments, theirs):
    def filled(inputs, constant):
        inputs = iter(inputs)
        for argument in arguments:
            if isinstance(argument, tuple):
                yield next(inputs)
            else:
                yield constant(argument) if torch.is_tensor(argument) else argument

    assert_same_both_ways(
        ag,
        device,
        lambda *inputs: getattr(ag, name)(*filled(inputs, lambda x: upload(ag, device, x))),
        lambda *inputs: theirs(*filled(inputs, lambda x: x)),
        [torch.randn(shape) for shape in arguments if isinstance(shape, tuple)],
    )


def test_cholesky(ag, device):
    half = torch.randn(2, 5, 9)
    assert_same_both_ways(ag, device, ag.cholesky, torch.linalg.cholesky, [half @ half.mT])


@pytest.mark.parametrize(
    ("name", "arguments", "theirs"),
    [
        ("sort", (0, True), torch.sort),
        ("topk", (3, -1, True), torch.topk),
        ("topk", (1, 1, True), torch.topk),
        ("topk", (2, 0, False), torch.topk),
        ("kthvalue", (2, 1, False), torch.kthvalue),
        ("median", (0, True), torch.median),
        ("cummax", (1,), torch.cummax),
        ("cummin", (-2,), torch.cummin),
    ],
)
def test_values_with_their_indices(ag, device, name, arguments, theirs):
    x = torch.randn(4, 7)
    assert_same_both_ways(
        ag,
        device,
        lambda x: getattr(ag, name)(x, *arguments).values,
        lambda x: theirs(x, *arguments).values,
        [x],
    )
    with ag.scope():
        indices = download(ag, getattr(ag, name)(upload(ag, device, x), *arguments).indices)
    torch.testing.assert_close(indices, theirs(x, *arguments).indices)


def test_cumprod_through_zeros(ag, device):
    x = torch.tensor([[2.0, 0, 3, 4], [0, 2, 0, 3], [1.5, 2, 3, 0], [2, 3, 0, 0]])
    assert_same_both_ways(ag, device, lambda x: ag.cumprod(x, 1), lambda x: x.cumprod(1), [x])


def test_scatter_takes_a_number(ag, device):
    assert_same_both_ways(
        ag,
        device,
        lambda x: ag.scatter(x, 1, upload(ag, device, ROWS), ag.number(2.5)),
        lambda x: x.scatter(1, ROWS, 2.5),
        [torch.randn(3, 5)],
    )


def test_a_result_that_equals_its_input_is_still_a_copy(ag, device):
    with ag.scope():
        x = upload(ag, device, torch.ones(1, 1, 1))
        linear = InterpolateOptions(mode=2)
        for result in (ag.cumsum(x, 0), ag.pad(x, (), 1, 0), ag.interpolate(x, (1,), linear)):
            ag.fill_(result, 5)
        assert download(ag, x).item() == 1


def test_stack_takes_a_part_twice(ag, device):
    assert_same_both_ways(
        ag,
        device,
        lambda x, y: ag.stack([x, y, x], -2),
        lambda x, y: torch.stack([x, y, x], -2),
        [torch.randn(2, 4), torch.randn(2, 4)],
    )


def test_cat_takes_a_part_twice(ag, device):
    assert_same_both_ways(
        ag,
        device,
        lambda x, y: ag.cat([x, y, x], -2),
        lambda x, y: torch.cat([x, y, x], -2),
        [torch.randn(2, 3, 4), torch.randn(2, 1, 4)],
    )


@pytest.mark.parametrize("device", ["cpu"], indirect=True)  # the engine's suite has the kernels
@pytest.mark.parametrize("kind", ["plain", "causal", "boolean mask", "float mask", "shared heads"])
def test_attention(ag, device, kind):
    mask = {"boolean mask": torch.rand(9, 9) > 0.3, "float mask": torch.randn(2, 1, 9, 9)}.get(kind)
    heads = 2 if kind == "shared heads" else 4

    def ours(*operands):
        given = None if mask is None else upload(ag, device, mask)
        return ag.attention(*operands, AttentionOptions(kind == "causal", given, scale=0.3))

    def theirs(*operands):
        given = mask.double() if kind == "float mask" else mask
        return functional.scaled_dot_product_attention(
            *operands, given, is_causal=kind == "causal", scale=0.3, enable_gqa=True
        )

    inputs = [torch.randn(2, count, 9, 16) for count in (4, heads, heads)]
    assert_same_both_ways(ag, device, ours, theirs, inputs)


def test_batch_norm_keeps_running_moments_and_then_uses_them(ag, device):
    x, mean, variance = torch.randn(4, 3, 5), torch.randn(3), torch.rand(3)
    with ag.scope():
        moments = [upload(ag, device, moment) for moment in (mean, variance)]
        for training in (True, False):
            running = RunningMoments(*moments, 0.3)
            result = ag.batch_norm(upload(ag, device, x), None, None, running, training, 1e-5)
            expected = functional.batch_norm(x, mean, variance, training=training, momentum=0.3)
            actual = [download(ag, tensor) for tensor in (result, *moments)]
            torch.testing.assert_close(actual, [expected, mean, variance])


@pytest.mark.parametrize("descending", [False, True])
def test_argsort_is_stable(ag, device, descending):
    x = torch.randn(3, 50).round().index_fill(1, torch.tensor([7]), torch.nan)
    with ag.scope():
        actual = download(ag, ag.argsort(upload(ag, device, x), 1, descending))
    assert actual.equal(x.argsort(dim=1, descending=descending, stable=True))


def test_index_copy(ag, device):
    target, index, source = torch.randn(2, 6, 3), torch.tensor([4, 1]), torch.randn(2, 2, 3)
    with ag.scope():
        ours = upload(ag, device, target)
        ag.index_copy_(ours, 1, upload(ag, device, index), upload(ag, device, source))
        assert download(ag, ours).equal(target.index_copy(1, index, source))


def test_multinomial_draws_in_proportion(ag, device):
    weights, draws = torch.tensor([1.0, 0, 3, 6]), 20000
    with ag.scope():
        drawn = download(ag, ag.multinomial(upload(ag, device, weights), draws, True))
        distinct = download(ag, ag.multinomial(upload(ag, device, weights), 3, False))
    # Five standard deviations.
    torch.testing.assert_close(drawn.bincount() / draws, weights / 10, rtol=0, atol=0.018)
    assert 1 not in drawn
    assert sorted(distinct.tolist()) == [0, 2, 3]


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16])
def test_autocast_trains_as_pytorch_does(ag, device, dtype):
    x, classes = torch.randn(16, 24), torch.randint(8, (16,))
    weight, bias = torch.randn(8, 24, requires_grad=True), torch.randn(8, requires_grad=True)
    with torch.autocast("cpu", DTYPES[dtype]):
        scores = functional.linear(x, weight, bias)
        loss = functional.cross_entropy(scores, classes)
    expected = [scores, loss, *torch.autograd.grad(loss, [weight, bias])]
    with ag.scope():
        leaves = [ag.require_grad(upload(ag, device, leaf)) for leaf in (weight, bias)]
        with ag.scope():
            ag.autocast(dtype)
            scores = ag.linear(upload(ag, device, x), *leaves)
            loss = ag.cross_entropy(scores, upload(ag, device, classes), MEAN)
            ag.backward(loss)
            actual = [download(ag, tensor) for tensor in (scores, loss, *map(ag.grad, leaves))]
        after = download(ag, ag.linear(upload(ag, device, x), *leaves))
    assert after.dtype == torch.float32
    for ours, theirs in zip(actual, expected, strict=True):
        allowed = 2 * torch.finfo(DTYPES[dtype]).eps * theirs.abs().max().item()
        torch.testing.assert_close(ours, theirs.detach(), rtol=0, atol=allowed)


BackwardCall = struct(
    gradient=Handle, result=Handle, inputs=ctypes.POINTER(Handle), input=ctypes.c_int
)
GradientFunction = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.POINTER(BackwardCall))


def test_a_custom_gradient_replaces_that_of_what_computed_it(ag, device):
    @GradientFunction
    def of_product(pointer):
        call = pointer.contents
        return ag.mul(call.gradient, call.inputs[1 - call.input]).value

    def ours(x, y):
        return ag.custom_gradient(ag.round(ag.mul(x, y)), [x, y], of_product, None)

    def theirs(x, y):
        return x * y + ((x * y).round() - x * y).detach()

    assert_same_both_ways(ag, device, ours, theirs, [torch.randn(4, 5), torch.randn(5)])


def test_a_custom_gradient_of_the_wrong_shape_is_refused(ag, device):
    wrong = GradientFunction(lambda call: ag.sum(call.contents.gradient, (0,), False).value)

    def loss():
        x = ag.require_grad(ag.randn(device, (3, 2)))
        return ag.sum(ag.custom_gradient(ag.randn(device, (2, 5)), [x], wrong, None), (), False)

    with pytest.raises(EngineError, match=r"\[5\].*\[3, 2\]"), ag.scope():
        ag.backward(loss())
