"""AdamW, clipping, loss scaling and schedules, against PyTorch's and transformers'."""

import pytest
import torch
from library import AdamwOptions, EngineError, Schedule
from network import Network
from tensors import take
from transformers import get_scheduler

pytestmark = pytest.mark.usefixtures("seeded")


@pytest.mark.parametrize("scales", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"betas": (0.5, 0.9), "eps": 1e-2}], ids=["usual", "other"]
)
def test_adamw_with_clipping(ag, device, options, scales):
    network = Network(ag, device)
    matrix, *rest = network.reference.parameters()
    groups = [{"params": [matrix], "weight_decay": 0.5}, {"params": rest}]
    theirs = torch.optim.AdamW(groups, weight_decay=0.1, **options)
    ours = ag.adamw(network.model, 1, 0.1, AdamwOptions(*options.values()))
    ag.set_weight_decay(ours, ag.model_parameter(network.model, 0), 0.5)
    scaler = torch.amp.GradScaler("cpu", enabled=scales)

    for step, limit in enumerate([0.5, 0.5, 100, 0.5, 100, 0.5]):
        # An overflow shows in the gradients' norm, and in no weight or later step.
        boost = 1e38 if scales and step == 2 else 1
        tokens, rate = torch.randint(9, (20,)), 0.01 * (step + 1)
        for group in theirs.param_groups:
            group["lr"] = rate
        theirs.zero_grad()
        expected = [scaler.scale(network.reference_loss(tokens) * boost)]
        expected[0].backward()
        scaler.unscale_(theirs)
        expected.append(torch.nn.utils.clip_grad_norm_(network.reference.parameters(), limit))
        scaler.step(theirs)
        scaler.update()
        with ag.scope():
            ag.set_learning_rate(ours, rate)
            ag.zero_grad(ours)
            loss = ag.mul(network.loss(tokens), ag.number(boost))
            loss = ag.keep(ag.scale_loss(ours, loss) if scales else loss)
            ag.backward(loss)
            norm = ag.keep(ag.clip_gradients(ours, limit))
            ag.step(ours)
        torch.testing.assert_close([take(ag, loss), take(ag, norm)], expected, equal_nan=True)
        torch.testing.assert_close(network.parameters(), network.reference.state_dict())


@pytest.mark.parametrize(
    ("decay", "name"), [(0, "constant_with_warmup"), (1, "linear"), (2, "cosine")]
)
@pytest.mark.parametrize("warmup", [0, 4])
def test_schedules(ag, decay, name, warmup):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.3)
    theirs = get_scheduler(name, optimizer, warmup, 15)
    for step in range(16):
        ours = ag.scheduled_rate(Schedule(0.3, 0, warmup, 15, decay), step)
        assert ours == pytest.approx(theirs.get_last_lr()[0])
        optimizer.step()
        theirs.step()


def test_a_schedule_stays_at_its_last_rate(ag):
    assert ag.scheduled_rate(Schedule(0.3, 0.1, 2, 10, 2), 1000) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ((-1, 0, None), "learning rate"),
        ((1, float("nan"), None), "weight decay"),
        ((1, 0, AdamwOptions((0.9, 1))), "betas"),
    ],
)
def test_bad_settings_are_named(ag, settings, cause):
    model = ag.model_create(ag.device_open("cpu"))
    with pytest.raises(EngineError, match=cause):
        ag.adamw(model, *settings)
    ag.model_free(model)
