"""The foreach and fused optimizers, and GradScaler."""

import math
from functools import partial

import pytest
import torch
from oracle import DEVICE, SUMS, agrees, kernels_of, values
from torch import optim

FOREACH = {
    "sgd": partial(optim.SGD, momentum=0.9, weight_decay=0.01),
    "adamw": optim.AdamW,
    "amsgrad": partial(optim.Adam, amsgrad=True, maximize=True),
    "rmsprop": optim.RMSprop,
}
FUSED = {
    "fused_sgd": partial(optim.SGD, fused=True),
    "fused_momentum": partial(optim.SGD, momentum=0.9, dampening=0.2, maximize=True, fused=True),
    "fused_nesterov": partial(optim.SGD, momentum=0.9, nesterov=True, weight_decay=0.1, fused=True),
    "fused_adam": partial(optim.Adam, weight_decay=0.1, amsgrad=True, maximize=True, fused=True),
    "fused_adamw": partial(optim.AdamW, weight_decay=0.1, fused=True),
}
EVERY = FOREACH | FUSED


@pytest.mark.parametrize("make", EVERY.values(), ids=EVERY)
def test_steps(make):
    def train(*parameters):
        optimizer = make(parameters, 0.1)
        for _ in range(3):
            for parameter in parameters:
                parameter.grad = parameter.sin()
            torch.nn.utils.clip_grad_norm_(parameters, 0.5)
            optimizer.step()
        return parameters

    agrees(
        train, values(4, 3), values(5), values(), values(0), values(6, dtype=torch.float64), **SUMS
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_a_fused_step_takes_its_rate_from_a_tensor(dtype):
    def train(parameter, rate):
        parameter.grad = parameter * 2
        optimizer = optim.AdamW([parameter], rate, fused=True)
        optimizer.step()
        return parameter, optimizer.state[parameter]

    agrees(train, values(40, dtype=dtype), torch.tensor(0.125))


@pytest.mark.parametrize("name", ["sgd", "adamw", "fused_sgd", "fused_adamw"])
@pytest.mark.parametrize("bad", [math.inf, math.nan])
def test_the_scaler_skips_overflows_and_adapts(name, bad):
    def train(*parameters):
        optimizer = EVERY[name]([parameter.requires_grad_() for parameter in parameters], 0.1)
        scaler = torch.amp.GradScaler(parameters[0].device.type, 8.0, growth_interval=2)
        history = []
        for factor in (1, bad, 1, 1, 1):
            optimizer.zero_grad()
            scaler.scale(parameters[0].sin().sum() + (parameters[1][0] * factor)).backward()
            scaler.step(optimizer)
            scaler.update()
            history += [scaler.scale(torch.ones_like(parameters[0]))]
            history += [parameter.detach().clone() for parameter in parameters]
        return history

    agrees(train, values(4, 3), values(5), **SUMS)


def test_the_scale_does_not_grow_to_infinity():
    def update(scale, streak, overflowed):
        return torch._amp_update_scale_(scale, streak, overflowed, 2.0, 0.5, 1), streak

    agrees(update, torch.tensor([3e38]), torch.zeros(1, dtype=torch.int32), torch.zeros(1))


def test_lists_that_do_not_match_change_nothing():
    first, second = torch.ones(2, 3, device=DEVICE)
    options = dict.fromkeys(("weight_decay", "momentum", "dampening"), 0.0)
    options |= dict.fromkeys(("nesterov", "maximize", "is_first_step"), False)
    with pytest.raises(RuntimeError):
        torch._fused_sgd_([first, second], [second], [], lr=1.0, **options)
    assert first.tolist() == [1, 1, 1]


# Fused Adam also counts each parameter's steps on the device.
@pytest.mark.parametrize(
    ("name", "each"), [("sgd", 1), ("adamw", 1), ("fused_nesterov", 1), ("fused_adamw", 2)]
)
def test_a_parameter_is_updated_by_one_kernel(name, each):
    parameters = [torch.ones(9, device=DEVICE) for _ in range(150)]
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    optimizer = EVERY[name](parameters, 0.1)
    optimizer.step()
    kernels = kernels_of(optimizer.step)
    if torch.anygpu.stats()["route"] in ("cuda", "vulkan"):  # one kernel takes many tensors
        assert 0 < kernels <= each * len(parameters) // 5
    else:
        assert kernels == each * len(parameters)


def test_a_step_gives_its_temporaries_no_memory():
    parameters = [torch.ones(1 << 18, device=DEVICE) for _ in range(20)]
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    optimizer = optim.AdamW(parameters)
    optimizer.step()
    torch.anygpu.empty_cache()
    before = torch.anygpu.memory_reserved()
    optimizer.step()
    assert torch.anygpu.memory_reserved() == before


def test_other_foreach_operators():
    def apply(*tensors):
        others = [tensor.cos() for tensor in tensors]
        unary = [getattr(torch, f"_foreach_{name}")(tensors) for name in ("abs", "neg", "exp")]
        bounded = torch._foreach_maximum(tensors, others), torch._foreach_minimum(tensors, 0.5)
        mixed = torch._foreach_lerp(tensors, others, others), torch._foreach_pow(tensors, [2, 3])
        return unary, bounded, mixed, torch._foreach_div(tensors, tensors[1][0])

    agrees(apply, values(4, 3), values(5))


def test_foreach_writes_are_seen_by_autograd():
    x = torch.ones(3, device=DEVICE, requires_grad=True)
    factor = torch.ones(3, device=DEVICE)
    product = x * factor
    torch._foreach_mul_([factor], 2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()
