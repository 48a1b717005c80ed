"""A replayed graph does what its operators would, bit for bit."""

import copy
import threading

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE
from torch import nn


def captured(work):
    graph = torch.anygpu.Graph()
    with torch.anygpu.graph(graph):
        result = work()
    return graph, result


class Learner:
    """It has embeddings, attention, both kinds of dropout, a norm's buffers and autocast."""

    def __init__(self):
        parts = nn.Embedding(9, 16), nn.BatchNorm1d(5), nn.Linear(16, 16), nn.Linear(16, 9)
        self.model = nn.ModuleList(parts).to(DEVICE)
        self.optimizer = torch.optim.AdamW(
            self.model.parameters(), 0.1, fused=True, capturable=True
        )
        self.tokens = torch.zeros(2, 5, dtype=torch.long, device=DEVICE)
        self.step()

    def step(self):
        embedding, norm, inner, head = self.model
        self.optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16):
            x = inner(F.dropout(norm(embedding(self.tokens)), 0.2))[:, None]
            x = F.scaled_dot_product_attention(x, x, x, dropout_p=0.3)
            loss = F.cross_entropy(head(x).flatten(0, 2), self.tokens.flatten())
        loss.backward()
        self.optimizer.step()
        return loss.detach()


@pytest.mark.filterwarnings("ignore:This instance was constructed")
def test_training_with_a_bad_batch():
    batches = torch.randint(9, (4, 2, 5))
    batches[2, 1, 1] = 9
    eager = Learner()
    replayed = copy.deepcopy(eager)

    def train(learner, step):
        for number, batch in enumerate(batches):
            learner.tokens.copy_(batch)
            loss = step()
            if number == 2:
                with pytest.raises(IndexError, match="outside the range"):
                    loss.item()
            else:
                yield loss.cpu()
        yield from (parameter.detach().cpu() for parameter in learner.model.parameters())

    torch.manual_seed(1)
    expected = list(train(eager, eager.step))
    torch.manual_seed(1)
    graph, loss = captured(replayed.step)
    actual = list(train(replayed, lambda: graph.replay() or loss))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_a_checkpoint_recomputes_the_same_dropout():
    x = torch.ones(200, device=DEVICE, requires_grad=True)

    def step():
        y = torch.utils.checkpoint.checkpoint(F.dropout, x, use_reentrant=False)
        return y, *torch.autograd.grad(y.sum(), x)

    graph, (y, gradient) = captured(step)
    masks = []
    for _ in range(2):
        graph.replay()
        assert torch.equal(y, gradient)
        masks.append(y.tolist())
    assert masks[0] != masks[1]


def test_pinned_memory_is_read_at_each_replay_and_other_memory_once():
    pinned, plain = torch.ones(3).pin_memory(), torch.ones(3)
    graph, y = captured(lambda: pinned.to(DEVICE, non_blocking=True) + plain.to(DEVICE))
    pinned.fill_(5), plain.fill_(100)
    graph.replay()
    assert y.tolist() == [6] * 3


def test_a_graph_keeps_its_inputs_and_its_generator():
    inputs = [torch.full((3,), 2.0, device=DEVICE), torch.Generator(DEVICE).manual_seed(3)]
    graph, y = captured(lambda: inputs[0] * torch.rand(3, device=DEVICE, generator=inputs[1]))
    inputs.clear()
    twin = torch.Generator(DEVICE).manual_seed(3)
    for _ in range(2):
        graph.replay()
        assert torch.equal(y, 2 * torch.rand(3, device=DEVICE, generator=twin))


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (lambda x: x.sum().item(), "item: it reads"),
        (lambda x: x.cpu(), "copy_: it reads"),
        (lambda x: x.nonzero(), "nonzero: it reads"),
        (torch.linalg.ldl_factor, "linalg_ldl_factor_ex cannot be captured"),
        (lambda x: captured(x.neg), "already under way"),
        (lambda x: torch.optim.Adam([x]).step(), "capturable"),
    ],
)
def test_what_cannot_be_captured_is_named(work, words):
    x, graph = torch.ones(2, 2, device=DEVICE), torch.anygpu.Graph()
    with pytest.raises(RuntimeError, match=words), graph:
        work(x)
    with pytest.raises(RuntimeError, match="must be captured"):
        graph.replay()
    assert x.sum().item() == 4


def test_other_threads_go_on_during_a_capture():
    x, seen = torch.ones(2, device=DEVICE), []

    def work():
        x.add_(1)
        thread = threading.Thread(target=lambda: seen.append((x * 3).tolist()))
        thread.start(), thread.join()

    graph, _ = captured(work)
    graph.replay()
    assert (seen, x.tolist()) == ([[3, 3]], [2, 2])


@pytest.mark.skipif(not hasattr(torch.accelerator, "Graph"), reason="this PyTorch has none")
def test_the_accelerators_graph():
    x = torch.zeros(2, device=DEVICE)
    with (graph := torch.accelerator.Graph()):
        x.add_(1)
    graph.replay(), graph.replay()
    assert x.tolist() == [2, 2]
