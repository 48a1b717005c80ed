"""torch.compile gives eager's results, at the first call, while recording, and in replays."""

import copy

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE, kernels_of
from torch import nn

CALLS = 4


def normal(*shape):
    return torch.randn(shape).to(DEVICE)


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


def replaces_its_data(x, _):
    x.data = x.data * 2
    return x + 1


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
        replaces_its_data,
    ],
    ids=["host_random", "read", "fallback", "reshaping", "reinterpreting", "data"],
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
    copies = [x for x in saved if x.shape == scores.shape and x.data_ptr() != scores.data_ptr()]
    assert [x.dtype for x in copies] == [torch.half]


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
