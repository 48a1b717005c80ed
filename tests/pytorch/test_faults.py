"""A bad index or value belongs to its result. PyTorch's CPU raises at the call, so the oracle for
what comes after is a run without the bad batch."""

import copy

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE
from torch import nn, optim


def on_device(*values, dtype=None):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def three():
    return on_device(0.25, 0.5, 0.75)


BAD_CALLS = {
    "index": lambda: three()[on_device(3)],
    "two indices": lambda: three()[None][on_device(0), on_device(-4)],
    "gather": lambda: three().gather(0, on_device(-1)),
    "embedding": lambda: F.embedding(on_device(3), three()[:, None]),
    "index_put_": lambda: three().index_put_((on_device(3),), on_device(1.0)),
    "index_add_": lambda: three().index_add_(0, on_device(3), on_device(1.0)),
    "index_fill": lambda: three().index_fill(0, on_device(3), 1),
    "scatter_reduce": lambda: three().scatter_reduce(0, on_device(3), on_device(1.0), "amax"),
    "one_hot": lambda: F.one_hot(on_device(3), 3),
    "nll_loss": lambda: F.nll_loss(three()[None], on_device(3)),
    "multi_margin_loss": lambda: F.multi_margin_loss(three()[None], on_device(3)),
    "multilabel": lambda: F.multilabel_margin_loss(three()[None], on_device(0, -1, 5)[None]),
    "embedding_bag": lambda: F.embedding_bag(on_device(0, 1), three()[:, None], on_device(0, 3)),
    "floor_divide": lambda: on_device(1) // on_device(0),
    "remainder_": lambda: on_device(1).remainder_(on_device(0)),
    "repeats": lambda: three().repeat_interleave(on_device(1, 1, 2), output_size=3),
    "masked_scatter_": lambda: three().masked_scatter_(three() > 0, on_device(1.0)),
    "binary_cross_entropy": lambda: F.binary_cross_entropy(three() * 2, three()),
    "bernoulli": lambda: torch.bernoulli(three() * 2),
    "normal": lambda: torch.normal(three(), -three()),
    "poisson": lambda: torch.poisson(-three()),
    "multinomial": lambda: torch.multinomial(-three(), 2, replacement=True),
    "histc": lambda: (three() / 0).histc(2),
}


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_a_fault_spoils_its_result_alone(call):
    other = three()[on_device(1)]
    result = call()
    assert other.item() == 0.5
    for read in (result.cpu, result.tolist, (result * 0).sum().item):
        with pytest.raises((IndexError, RuntimeError), match="anygpu"):
            read()
    torch.anygpu.synchronize()
    assert result.zero_().sum().item() == 0


def test_only_the_programs_own_wait_tells_an_unread_fault():
    three()[on_device(3)]
    torch.anygpu.stats()
    torch.anygpu.memory_reserved()
    torch.anygpu.empty_cache()
    torch.anygpu.Event(enable_timing=True).record()
    with pytest.raises(IndexError, match="0 to 2"):
        torch.anygpu.synchronize()
    torch.anygpu.synchronize()


def test_a_fault_does_not_pass_for_the_end_of_a_sequence():
    class Samples:
        values = three()[on_device(0, 3)]

        def __getitem__(self, position):
            return self.values[position].item()

    with pytest.raises(RuntimeError, match="0 to 2"):
        list(Samples())


def test_a_spoiled_tensor_leaves_the_last_checkpoint_whole(tmp_path):
    path = tmp_path / "last.pt"
    torch.save({"weight": three()}, path)
    with pytest.raises(IndexError):
        torch.save({"weight": three() * 2, "loss": BAD_CALLS["nll_loss"]()}, path)
    assert torch.load(path)["weight"].tolist() == [0.25, 0.5, 0.75]


class ByHand:
    def __init__(self, parameters):
        self.parameters = list(parameters)

    def step(self, closure):
        loss = closure()
        for parameter in self.parameters:
            parameter.data -= 0.1 * parameter.grad
        return loss


OPTIMIZERS = {
    "by hand": ByHand,
    "SGD": lambda p: optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.1),
    "SGD, one by one": lambda p: optim.SGD(p, 0.1, momentum=0.9, nesterov=True, foreach=False),
    "AdamW, fused": lambda p: optim.AdamW(p, 0.1, fused=True),
    "RMSprop": lambda p: optim.RMSprop(p, momentum=0.9, centered=True),
    "Adagrad": lambda p: optim.Adagrad(p, 0.1, initial_accumulator_value=0.5),
    "Adadelta": optim.Adadelta,
    "Rprop": optim.Rprop,
}


def new_model():
    return nn.Sequential(nn.Embedding(5, 8), nn.BatchNorm1d(8), nn.Linear(8, 3)).to(DEVICE)


def step(model, optimizer, token=4, label=2, seed=None):
    def closure():
        model.zero_grad()
        loss = F.cross_entropy(model(on_device(0, 1, token)), on_device(0, 1, label))
        loss.backward(seed)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        return loss

    return optimizer.step(closure)


@pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_training_goes_on_as_if_bad_batches_were_skipped(make):
    model = new_model()
    skipping = copy.deepcopy(model)
    optimizer, other = make(model.parameters()), make(skipping.parameters())
    for mistake in ({"label": 3}, {"token": 5}, {"label": 3, "seed": on_device(2.0)[0]}):
        loss = step(model, optimizer, **mistake)
        step(model, optimizer)
        step(skipping, other)
        with pytest.raises(IndexError):
            loss.item()
        torch.anygpu.synchronize()
    torch.testing.assert_close(list(model.parameters()), list(skipping.parameters()))
    assert model[1].running_var.isfinite().all()


@pytest.mark.parametrize("kind", [optim.Adam, optim.AdamW, optim.NAdam, optim.RAdam, optim.Adamax])
@pytest.mark.parametrize("foreach", [None, False])
def test_neither_momentum_nor_decay_moves_the_weights_on_a_bad_batch(kind, foreach):
    model = new_model()
    optimizer = kind(model.parameters(), 0.1, weight_decay=0.1, foreach=foreach)
    step(model, optimizer)

    def snapshot():
        means = [state["exp_avg"] for state in optimizer.state.values()]
        return [tensor.detach().cpu() for tensor in (*model.parameters(), *means)]

    before = snapshot()
    loss = step(model, optimizer, label=3)
    torch.testing.assert_close(snapshot(), before, rtol=0, atol=0)
    for spoiled in (loss, model[2].bias.grad):
        with pytest.raises(IndexError):
            spoiled.cpu()
    assert step(model, optimizer).isfinite()
    assert not torch.equal(snapshot()[0], before[0])


@pytest.mark.usefixtures("fallbacks")
def test_a_gradient_scaler_outlives_a_bad_batch():
    model, scaler = new_model(), torch.amp.GradScaler(DEVICE, init_scale=4.0)
    optimizer = optim.Adam(model.parameters(), fused=True)
    for label in (2, 3, 2):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(on_device(0, 1)), on_device(0, label))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    with pytest.raises(IndexError):
        torch.anygpu.synchronize()
    assert (scaler.get_scale(), optimizer.state[model[2].bias]["step"].item()) == (4, 2)


def test_a_failed_assertion_is_told_at_the_next_read():
    x = torch.ones(3, device=DEVICE)
    torch._assert_async(x[0] == 1, "it holds")
    assert x.tolist() == [1, 1, 1]
    torch._assert_async(x[0] == 2, "no two")
    with pytest.raises(RuntimeError, match="_assert_async: no two"):
        x.tolist()
    assert x.tolist() == [1, 1, 1]
