"""Autograd through a compiled function does what it does through eager code."""

import copy
import functools
import gc

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE
from test_compile import CALLS, normal
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint


class Critic(nn.Module):
    """It draws numbers, writes buffers that it reads, and returns views."""

    def __init__(self):
        super().__init__()
        self.first = nn.utils.parametrizations.spectral_norm(nn.Linear(4, 6))
        self.norm, self.last = nn.BatchNorm1d(6), nn.Linear(6, 2)

    def forward(self, x, doubled):
        hidden = F.dropout(self.norm(self.first(x + doubled))).tanh()
        scores = self.last(hidden + (hidden.round() - hidden).detach()).sin()
        return scores[:, 0], hidden.t()


@pytest.mark.parametrize("first_penalty", [0, CALLS - 1])
def test_a_gradient_penalty(first_penalty, replays):
    results, first = [], Critic().to(DEVICE)
    for model in copy.deepcopy(first), torch.compile(first):
        torch.manual_seed(1)
        for number in range(CALLS + 1):
            x = normal(5, 4).requires_grad_()
            loss = sum(part.square().mean() for _ in "ab" for part in model(x, x * 2))
            if number >= first_penalty:
                loss = loss + torch.autograd.grad(loss, x, create_graph=True)[0].norm()
            loss.backward()
        gradients = [x.grad, *(weight.grad for weight in model.parameters())]
        results.append([gradients, list(model.buffers()), torch.rand(2, device=DEVICE)])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
    assert replays


def writes_its_input(x, y):
    return x.relu_() * y


def drops_in_a_checkpoint(x, y):
    return checkpoint(lambda z: F.dropout(z).sin(), x * y, use_reentrant=False)


def leaves_gradients_off(x, y):
    z = x * y
    torch.set_grad_enabled(False)
    return z


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: (x.exp() * y.detach()).t(),
        lambda x, y: ((x * y).t(), x.argmax(), y.detach()[0]),
        lambda x, y: (x * y).chunk(3),
        lambda x, y: (x.t(), x + y),
        lambda x, y: (z := x + y, z[0]),
        drops_in_a_checkpoint,
        lambda x, y: (x.t(), drops_in_a_checkpoint(x, y)),
        writes_its_input,
        leaves_gradients_off,
    ],
    ids=["unused", "mixed", "chunks", "input", "shared", "checkpoint", "eager", "writes", "mode"],
)
def test_gradients_of_results_that_are_then_written(function, replays):
    results = []
    for run in function, torch.compile(function):
        torch.manual_seed(1)
        for number in range(CALLS):
            leaves = [normal(3, 3).requires_grad_() for _ in "xy"]
            with torch.enable_grad():
                outputs = tree_leaves(run(*(leaf * 2 for leaf in leaves)))
                is_enabled = torch.is_grad_enabled()
            if len(outputs) < 3:
                outputs[-1].add_(1)
            sum(output.square().sum() for output in outputs).backward(retain_graph=number > 1)
            results.append([outputs, is_enabled, [leaf.grad for leaf in leaves]])
    torch.testing.assert_close(results[:CALLS], results[CALLS:])


def cubes(x):
    return (x.cumsum(0) ** 3).sum()


def along_a_tangent(function, x):
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, torch.ones_like(x))
        return torch.autograd.forward_ad.unpack_dual(function(dual)).tangent


@pytest.mark.parametrize(
    "derivative",
    [
        torch.autograd.functional.hessian,
        functools.partial(torch.autograd.functional.hessian, vectorize=True),
        functools.partial(torch.autograd.functional.jacobian, vectorize=True),
        lambda function, x: torch.func.grad(function)(x),
        lambda function, x: torch.vmap(function)(x.expand(2, 3)),
        along_a_tangent,
    ],
    ids=["hessian", "batched_hessian", "batched_jacobian", "grad", "vmap", "forward_mode"],
)
def test_other_derivatives(derivative, replays):
    x, compiled = normal(3), torch.compile(cubes)
    for _ in range(CALLS):
        compiled(x), compiled(x.clone().requires_grad_()).backward()
    for _ in range(CALLS):
        torch.testing.assert_close(derivative(compiled, x), derivative(cubes, x.cpu()).to(DEVICE))


def test_an_input_is_let_go_and_must_not_change_for_a_second_derivative(replays):
    compiled, weight = torch.compile(lambda x, weight: x + weight.exp()), normal(3)
    x = normal(3).requires_grad_() * 2
    x += compiled(x, weight.requires_grad_())
    with pytest.raises(RuntimeError, match="needs a compiled function's inputs"):
        torch.autograd.grad(x.sum(), weight, create_graph=True)
    memory = StorageWeakRef(x.untyped_storage())
    del x
    gc.collect()
    assert memory.expired()


def assert_same_gradients(function, use=lambda outputs: outputs):
    """The function gets two inputs that need gradients, and two buffers that last between calls."""
    results = []
    for run in function, torch.compile(function):
        torch.manual_seed(1)
        buffers = [normal(4).exp() for _ in "ab"]
        for _ in range(CALLS):
            leaves = [normal(4, 4).requires_grad_() for _ in "xy"]
            outputs = [use(run(*leaves, *buffers)) for _ in "ab"]
            sum(output.sum() for output in outputs).backward()
            results.append([outputs, torch.cat(buffers), [leaf.grad for leaf in leaves]])
    torch.testing.assert_close(results[:CALLS], results[CALLS:], rtol=1e-4, atol=1e-4)


def reads_and_then_writes(x, y, scale, _):
    z = x * y / scale.clone()
    scale.lerp_(z.detach().abs().amax(0), 0.5)
    return z


def reads_new_statistics(x, y, mean, variance):
    normalized = F.batch_norm(x, mean, variance, training=True)
    return normalized * variance.clone() * y


def attends_in_a_checkpoint(x, y, *_):
    heads = (x @ y)[None, None]
    return checkpoint(F.scaled_dot_product_attention, heads, heads, heads, use_reentrant=False)


def picks(scores):
    return F.nll_loss(scores, torch.arange(4, device=DEVICE))


@pytest.mark.parametrize(
    "function",
    [
        reads_and_then_writes,
        reads_new_statistics,
        attends_in_a_checkpoint,
        lambda x, y, *_: picks(torch.sub(x, y[:, :1], alpha=2)) + picks(y[:, :1] - x),
    ],
    ids=["writes", "statistics", "checkpoint", "differences"],
)
def test_what_is_saved(function, replays):
    assert_same_gradients(function)
    assert len(replays) >= 2 * (2 * CALLS - 2)


def test_a_complex_view_of_an_expanded_gradient(replays):
    def square(x, y, *_):
        return torch.view_as_real(torch.view_as_complex((x * y).view(4, 2, 2)) ** 2)

    assert_same_gradients(square)


def test_an_unused_output_has_no_say(replays):
    """It would give `y` a gradient, and `x` NaNs."""
    assert_same_gradients(lambda x, y, *_: (x.sin(), (x * 0).sqrt() * y), lambda pair: pair[0])
    assert len(replays) == 2 * (2 * CALLS - 1)


def test_a_written_input_keeps_its_aliases(replays):
    def add(x, total, other):
        total += 1
        return x * other, total

    compiled, x = torch.compile(add), torch.ones(2, device=DEVICE, requires_grad=True)
    for shares in [False] * CALLS + [True]:
        total = torch.ones(2, device=DEVICE)
        product, returned = compiled(x, total, total[:] if shares else total.clone())
        assert returned is total
        assert product.tolist() == [1 + shares] * 2
    assert replays
    view = torch.compile(lambda x, total: (x * 2, total.add_(1)[1:]))(x, total)[1]
    view.zero_()
    assert total.tolist() == [3, 0]


def test_a_checkpoint_around_it_frees_its_inputs_and_has_a_second_derivative(replays):
    def twice(function, x):
        inner = function(x) * 2
        memories.append(StorageWeakRef(inner.untyped_storage()))
        return function(inner)

    results, memories, x = [], [], normal(3).requires_grad_()
    for run in [torch.sin] + [torch.compile(lambda x: x.sin())] * CALLS:
        y = checkpoint(twice, run, x, use_reentrant=False)
        assert memories[-1].expired()
        results.append(
            torch.autograd.grad(torch.autograd.grad(y.sum(), x, create_graph=True)[0].sum(), x)
        )
    torch.testing.assert_close(results[1:], results[:1] * CALLS)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, gradient):
        return 3 * ctx.saved_tensors[0] ** 2 * gradient


def test_a_custom_function_refuses_a_second_derivative_that_tracing_has_lost(replays):
    x, compiled = normal(3).requires_grad_(), torch.compile(lambda x: Cube.apply(x * 2).sum())
    with pytest.raises(RuntimeError, match=r"torch\.compiler\.disable"):
        torch.autograd.grad(compiled(x), x, create_graph=True)
    torch.testing.assert_close(torch.autograd.grad(compiled(x), x)[0], 24 * x * x)
