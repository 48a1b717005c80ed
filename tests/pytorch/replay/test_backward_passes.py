"""A script may treat a compiled function's inputs and outputs as it treats eager code's."""

import copy

import pytest
import torch
from oracle import DEVICE
from test_compile import CALLS, normal
from torch import nn
from torch.autograd import grad
from torch.utils.checkpoint import checkpoint


def assert_same_as_eager(function, script):
    """Plain steps come first, so that the script meets a function that is already replayed."""
    results = []
    for run in function, torch.compile(function):
        torch.manual_seed(1)
        for number in range(CALLS + 2):
            x, y = (normal(4, 4).requires_grad_() for _ in "xy")
            seen = (script if number >= CALLS else plain_step)(run, x, y)
            results.append([seen, x.grad, y.grad, torch.rand(2, device=DEVICE)])
    half = len(results) // 2
    torch.testing.assert_close(results[half:], results[:half], rtol=1e-4, atol=1e-4)


def plain_step(run, x, y):
    run(x, y)[0].sum().backward()


def stages(x, y):
    """Each result is computed from the next, and the first also skips to the last."""
    features = torch.dropout(x @ y, 0.25, True).tanh()
    scores = (features * y).sin()
    return (scores * features).sum() + x.square().sum(), scores, features


def retains(run, x, y):
    loss, scores, features = run(x, y)
    scores.retain_grad(), features.retain_grad()
    (loss + scores.square().sum()).backward()
    return scores.grad, features.grad


def hooks_an_output_that_it_drops(run, x, y):
    def halve(gradient):
        seen.append(gradient)
        handle.remove()
        return gradient / 2

    seen, (loss, scores, _) = [], run(x, y)
    handle = scores.register_hook(halve)
    del scores
    loss.backward()
    return seen


def asks_for_outputs(run, x, y):
    loss, scores, features = run(x, y)
    first = grad(scores.sum(), features, retain_graph=True)
    return first, grad(loss, [features, x, scores])


def penalizes_an_output(run, x, y):
    _, scores, features = run(x, y)
    grad(scores.sum(), features, create_graph=True)[0].square().sum().backward()


def retains_a_second_derivative(run, x, y):
    outputs = run(x, y)
    for output in outputs:
        output.retain_grad()
    (slope,) = grad(outputs[0].square().sum(), x, create_graph=True)
    (slope.square().mean().log() + outputs[0].sum()).backward()
    return [output.grad for output in outputs]


def curves_along_an_output(run, x, y):
    loss, scores, features = run(x, y)
    (slope,) = grad(loss.square(), features, create_graph=True)
    penalty = slope.square().mean().log()
    penalty.backward(inputs=[scores], retain_graph=True)
    with pytest.raises(RuntimeError, match="not have been used"):
        grad(penalty, [features, x.sin()], retain_graph=True)
    return scores.grad, grad(penalty, [features, x])


def looks_in_a_later_pass(run, x, y):
    loss, _, features = run(x, y)
    loss.backward(retain_graph=True)
    features.retain_grad()
    loss.backward()
    return features.grad


def looks_past_a_checkpoint(run, x, y):
    return retains(lambda *inputs: checkpoint(run, *inputs, use_reentrant=False), x, y)


@pytest.mark.parametrize(
    "script",
    [
        retains,
        hooks_an_output_that_it_drops,
        asks_for_outputs,
        penalizes_an_output,
        retains_a_second_derivative,
        curves_along_an_output,
        looks_in_a_later_pass,
        looks_past_a_checkpoint,
    ],
)
def test_gradients_between_outputs(script, replays):
    assert_same_as_eager(stages, script)
    assert replays


def squashed(x, y):
    """Its gradient is computed from its output."""
    return ((x @ y).tanh(),)


def test_a_single_output_retains_a_second_derivative(replays):
    assert_same_as_eager(squashed, retains_a_second_derivative)
    assert replays


def test_a_hook_that_would_miss_a_second_derivative_is_an_error(replays):
    x, y = (normal(4, 4).requires_grad_() for _ in "xy")
    (output,) = torch.compile(squashed)(x, y)
    output.register_hook(lambda gradient: gradient.clamp(-0.5, 0.5))
    (slope,) = grad(output.sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="cannot see a second derivative"):
        slope.square().sum().backward()


def test_outputs_that_nobody_looks_at_are_replayed(replays):
    assert_same_as_eager(stages, plain_step)
    assert len(replays) == 2 * (CALLS + 1)


def rivals(x, y):
    first, second = (x @ x).sin().sum(), (y @ y).cos().sum()
    return first + second, first, second


@pytest.mark.parametrize("prepare", [lambda x: x, torch.tanh], ids=["leaves", "computed"])
def test_each_output_has_its_own_backward_pass(prepare, replays):
    def take_turns(run, x, y):
        _, first, second = run(prepare(x), prepare(y))
        first.backward()
        assert y.grad is None
        x.detach().sub_(x.grad)
        second.backward()
        with pytest.raises(RuntimeError, match="a second time"):
            second.backward()

    assert_same_as_eager(rivals, take_turns)
    assert replays


def test_a_graph_that_saves_nothing_serves_many_passes(replays):
    def reuse(run, x, y):
        (total,) = run(x, y)
        total.sin().sum().backward()
        grad(total.cos().sum(), x, create_graph=True)[0].sum().backward()

    assert_same_as_eager(lambda x, y: ((x + y).sum(0),), reuse)


def test_what_eager_code_does_not_save_may_be_changed(replays):
    """Min-cut saves the first input, and the second output."""

    def function(x, y):
        scores = y @ y
        return (x + 1).sin().sum() + (scores + 1).cos().sum(), scores

    def write_input(run, x, y):
        hidden = x.clone()
        hidden += run(hidden, y)[0]
        hidden.sum().backward()

    def write_output(run, x, y):
        loss, scores = run(x, y)
        scores.detach().zero_()
        loss.backward()

    for script in write_input, write_output:
        assert_same_as_eager(function, script)
        torch.compiler.reset()
    assert replays


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x[1].zero_(),
        lambda x: x.data.normal_(),
        lambda x: x.copy_(torch.ones(x.shape)),
        lambda x: x.resize_(100).zero_(),
        torch.compile(lambda x: x.mul_(3)),
    ],
    ids=["part", "unversioned", "upload", "resize", "compiled"],
)
def test_a_saved_input_keeps_its_value(write, replays):
    """Two calls save different views of one storage, which is written before their passes."""

    def script(run, x, y):
        table = normal(3, 4, 8)
        losses = [run(table[row, :, ::2], y)[0] for row in (1, 2)]
        write(table)
        for loss in losses:
            loss.backward(retain_graph=True)
            write(table)
            loss.backward()

    assert_same_as_eager(lambda x, y: ((x + y).sin().sum(),), script)
    assert replays


def test_an_unused_draw_moves_the_generator(replays):
    assert_same_as_eager(lambda x, y: (torch.rand_like(x), (x * y).sin())[1:], plain_step)


def test_a_checkpoint_updates_statistics_again(replays):
    norms = [nn.BatchNorm1d(4).to(DEVICE)]
    norms.append(copy.deepcopy(norms[0]))

    def normalize(norm, x):
        return checkpoint(lambda z: norm(z).sin(), x, use_reentrant=False)

    x = normal(4, 4).requires_grad_()
    for run, norm in zip((normalize, torch.compile(normalize)), norms, strict=True):
        for _ in range(CALLS):
            run(norm, x).sum().backward()
    torch.testing.assert_close(norms[1].state_dict(), norms[0].state_dict())
