"""torch.compile gives eager's results, at the first call, while recording, and in replays."""

import copy
import functools
import gc

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE, kernels_of
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

CALLS = 4


def normal(*shape):
    return torch.randn(shape).to(DEVICE)


@pytest.fixture
def replays(monkeypatch):
    """Lists the replays, so that a test can tell that it did not all run eagerly."""
    from anygpu import _native

    made, run = [], _native.run_replay
    monkeypatch.setattr(_native, "run_replay", lambda: made.append(None) or run())
    torch.compiler.reset()
    return made


def assert_as_eager(function, make_arguments, **options):
    """The results are all kept, and compared only at the end. So are the arguments."""
    results = []
    for run in function, torch.compile(function, **options):
        torch.manual_seed(1)
        calls = [make_arguments(number) for number in range(CALLS)]
        results.append([(run(*arguments), arguments) for arguments in calls])
    torch.testing.assert_close(*results)


def writes_its_inputs(x, y):
    x[1:].mul_(2)
    return y.add_(x), x[0], x.t()


def breaks_its_graph(x, y):
    return (x * 2 if x.sum().item() > -1e9 else x) + y


def returns_views_of_a_result(x, y):
    z = x + y
    return z, z[1], z, torch.empty_like(z).shape, x.new_zeros(0)


@pytest.mark.parametrize("shares", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        writes_its_inputs,
        breaks_its_graph,
        returns_views_of_a_result,
        lambda x, y: F.dropout(x) + torch.rand_like(y) + torch.tensor([1, 2, 3.0], device=DEVICE),
        lambda x, y: torch.fft.rfft(x) * y[:, :2],
    ],
    ids=lambda function: function.__name__,
)
def test_inference(function, shares, replays):
    assert_as_eager(
        function, lambda _: [normal(3, 3)] * 2 if shares else [normal(3, 3), normal(3, 3)]
    )
    assert len(replays) >= CALLS - 1


def test_inputs_that_move_or_begin_to_share_memory(replays):
    def add(x, y):
        return x.add_(1) + y

    compiled = torch.compile(add)
    for first, second in [(0, 0), (0, 1), (1, 1), (2, 0)] * 3:
        rows, twin = (torch.arange(9.0, device=DEVICE).view(3, 3) for _ in range(2))
        assert torch.equal(compiled(rows[first], rows[second]), add(twin[first], twin[second]))
        assert torch.equal(rows, twin)
    assert replays


def test_slices_of_a_corpus_share_one_recording(replays):
    corpus, function = normal(9, 8), torch.compile(lambda x: (x.cumsum(0), x[2:]))
    for row in corpus:
        torch.testing.assert_close(function(row), (row.cumsum(0), row[2:]))
    assert len(replays) == len(corpus) - 1


def test_changing_shapes_and_numbers(replays):
    def function(x, scale, count):
        return (x * scale).view(-1)[:count].cumsum(0), len(x) + count

    compiled = torch.compile(function)
    for rows, scale, count in [(2, 0.5, 3), (3, 0.5, 4), (4, 1.5, 4), (4, 2.5, 5)] * 3:
        x = normal(rows, 3)
        torch.testing.assert_close(compiled(x, scale, count), function(x, scale, count))
    assert replays


def counts_on_the_host(x, count):
    return x * count.add_(1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, _: x + torch.rand(3).to(x.device),
        lambda x, _: x.cpu() + 1,
        lambda x, _: torch.linalg.ldl_factor(x)[0],
        lambda x, _: x.unsqueeze_(0) + 1,
        lambda x, _: x.view(torch.int32),
    ],
    ids=["host_random", "read", "fallback", "reshaping", "reinterpreting"],
)
def test_what_cannot_be_recorded_runs_eagerly(function, fallbacks, replays):
    assert_as_eager(function, lambda _: [normal(3, 3), None])


def test_a_tensor_on_the_host_is_read_and_written_at_each_call(replays):
    assert_as_eager(counts_on_the_host, lambda _: [normal(3), torch.ones(())])
    assert_as_eager(torch.mul, lambda number: [normal(3), torch.tensor(number // 3 + 2.0)])


def test_weights_that_change_under_autocast(replays):
    layer, x = nn.Linear(4, 4).to(DEVICE), normal(2, 4)
    compiled = torch.compile(layer)
    with torch.no_grad(), torch.autocast(DEVICE, torch.bfloat16):
        for _ in range(CALLS):
            torch.clear_autocast_cache()
            expected = layer(x)
            assert torch.equal(compiled(x), expected)
            layer.weight.mul_(2)
    assert replays


def test_a_replayed_write_is_seen_by_autograd(replays):
    double = torch.compile(lambda x: x.mul_(2))
    for _ in range(CALLS):
        x = normal(3)
        y = x * normal(3).requires_grad_()
        double(x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
        self.norm, self.head = nn.LayerNorm(8), nn.Linear(8, 5)

    def forward(self, images, labels):
        x = F.dropout(self.norm(self.stem(images).flatten(2).mT), 0.1).unflatten(2, (2, 4))
        x = F.scaled_dot_product_attention(*[x.transpose(1, 2)] * 3, dropout_p=0.2, is_causal=True)
        return F.cross_entropy(self.head(F.gelu(x.transpose(1, 2).flatten(2)).mean(1)), labels)


@pytest.mark.parametrize("options", [{"mode": "reduce-overhead"}, {"dynamic": True}], ids=str)
def test_training(options, replays):
    """Two passes are in flight at once. Dropout's masks match only if attention stays fused."""
    results, first = [], Network().to(DEVICE, memory_format=torch.channels_last)
    for model in copy.deepcopy(first), torch.compile(first, **options):
        optimizer, losses = torch.optim.SGD(model.parameters(), 0.1), []
        torch.manual_seed(1)
        for _ in range(CALLS):
            optimizer.zero_grad()
            losses += [model(normal(3, 2, 6, 6), torch.randint(5, (3,)).to(DEVICE)) for _ in "ab"]
            (losses[-1] + losses[-2]).backward()
            optimizer.step()
        results.append([losses, list(model.state_dict().values())])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
    assert len(replays) == 2 * (2 * CALLS - 1)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_only_narrow_tensors_are_saved(reduction, replays):
    def loss_of(scores, labels, weights):
        scores = scores.float()
        scores = scores * scores.tanh() - 1 / (torch.arange(50, device=DEVICE) != 7)
        return F.cross_entropy(scores, labels, weights, ignore_index=3, reduction=reduction)

    def with_gradient(function):
        saved.clear()
        with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
            loss = function(scores, labels, weights)
        return loss, torch.autograd.grad(loss.sum(), scores)

    scores, weights = normal(6, 50).half().requires_grad_(), normal(50).exp()
    labels, saved = torch.tensor([0, 3, 49, 8, 8, 1], device=DEVICE), []
    expected, compiled = with_gradient(loss_of), torch.compile(loss_of)
    for _ in range(CALLS):
        torch.testing.assert_close(with_gradient(compiled), expected)
    assert replays
    assert [x.dtype for x in saved if x.shape == scores.shape] == [torch.float16]


@pytest.mark.parametrize("transposes", [False, True])
def test_images_have_their_channels_last_only_within_a_graph(transposes, replays, monkeypatch):
    def function(x, weight):
        y = F.conv2d(F.dropout(F.conv2d(x, weight).sin()), weight).flatten(1).view(2, 8, 2, 2)
        return F.conv2d(y, weight, padding=1).mT if transposes else F.conv2d(y, weight, padding=1)

    def with_gradients(run):
        torch.manual_seed(1)
        with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
            y = run(*inputs)
        return y, torch.autograd.grad(y, inputs, torch.ones_like(y))

    monkeypatch.setattr("anygpu._native.has_units_for", lambda _: True)
    inputs, saved = [normal(2, 8, 6, 6).requires_grad_(), normal(8, 8, 3, 3).requires_grad_()], []
    expected, compiled = with_gradients(function), torch.compile(function)
    for _ in range(CALLS):
        actual = with_gradients(compiled)
        torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-2, check_stride=True)
    assert replays
    assert any(x.dim() == 4 and x.stride(1) == 1 for x in saved) != transposes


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
    with pytest.raises(RuntimeError, match="second derivative needs its inputs"):
        torch.autograd.grad(x.sum(), weight, create_graph=True)
    memory = StorageWeakRef(x.untyped_storage())
    del x
    gc.collect()
    assert memory.expired()


def test_a_bad_label_leaves_the_weights_alone(replays):
    model = Network().to(DEVICE)
    compiled, optimizer = torch.compile(model), torch.optim.SGD(model.parameters(), 0.1)
    for label in 0, 1, 2, 5:
        before = model.head.weight.detach().cpu()
        optimizer.zero_grad()
        loss = compiled(normal(3, 2, 6, 6), torch.full((3,), label, device=DEVICE))
        loss.backward()
        optimizer.step()
    with pytest.raises(IndexError):
        loss.item()
    assert torch.equal(model.head.weight.cpu(), before)


def test_a_compiled_function_within_a_graph(replays):
    x, graph = normal(50), torch.anygpu.Graph()
    compiled = torch.compile(lambda x: F.dropout(x * 2).cumsum(0), backend="anygpu")
    compiled(x), compiled(x)
    with graph:
        y = compiled(x)
    for seed in range(2):
        x.add_(1), torch.manual_seed(seed), graph.replay(), torch.manual_seed(seed)
        assert torch.equal(y, F.dropout(x * 2).cumsum(0))


@pytest.mark.parametrize("stop", [None, 5])
def test_generating_with_a_static_cache(stop, replays):
    """The step is one graph. The stop flag is read a step late, which must leave no trace."""
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 32, "intermediate_size": 48, "vocab_size": 99, "num_hidden_layers": 2}
    config = LlamaConfig(
        num_attention_heads=4, num_key_value_heads=2, initializer_range=1.0, **sizes
    )
    model, prompt = LlamaForCausalLM(config).eval(), torch.randint(3, 99, (1, 4))
    options = {"max_new_tokens": 10, "do_sample": False, "pad_token_id": 0, "eos_token_id": 99}
    if stop:
        options["eos_token_id"] = model.generate(prompt, **options)[0, 4 + stop].item()
    expected = model.generate(prompt, **options)
    actual = model.to(DEVICE).generate(prompt.to(DEVICE), cache_implementation="static", **options)
    assert actual.tolist() == expected.tolist()
    assert stop or len(replays) == 8


def test_the_kernels_of_a_llama_layer(replays):
    from transformers import LlamaConfig, LlamaForCausalLM

    def kernels(layers, tokens):
        sizes = {"hidden_size": 32, "intermediate_size": 48, "vocab_size": 99}
        config = LlamaConfig(num_attention_heads=4, num_hidden_layers=layers, **sizes)
        model, prompt = LlamaForCausalLM(config).to(DEVICE).eval(), torch.ones(1, 4, device=DEVICE)
        options = {"min_new_tokens": tokens, "max_new_tokens": tokens, "pad_token_id": 0}
        return kernels_of(lambda: model.generate(prompt.long(), **options))

    steps = [(kernels(layers, 8) - kernels(layers, 4)) / 4 for layers in (2, 4)]
    assert 0 < (steps[1] - steps[0]) / 2 <= 14.5
