"""Results have the CPU's strides, even for dimensions of size 1: they decide what views exist."""

import random

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE, copy_to, values
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten


def scrambled(shape, dtype, draw):
    """In any order of dimensions, and perhaps with gaps or a repeated dimension."""
    order = draw.sample(range(len(shape)), len(shape))
    order = draw.choice([order, order, sorted(order), [0, *range(2, len(shape)), 1]])
    room = [size * draw.choice([1, 1, 1, 2]) for size in shape]
    x = torch.empty_permuted(room, order, dtype=dtype)[tuple(map(slice, shape))]
    x.copy_(values(*shape, dtype=dtype))
    return x.narrow(draw.choice(order), 0, 1).expand(shape) if draw.random() < 0.2 else x


def assert_same_strides(function, operands):
    def strides(device):
        return [x.stride() for x in tree_leaves(function(*(copy_to(x, device) for x in operands)))]

    assert strides(DEVICE) == strides("cpu"), [(x.shape, x.stride(), x.dtype) for x in operands]


OF_ANY_DTYPES = {
    "sub": torch.sub,
    "rsub": torch.rsub,
    "with_numbers": lambda x, _: (x + 1, 2 - x, x > 0, 2**x, x**2, x.clamp(0, 1)),
    "comparison": torch.lt,
    "where": lambda x, y: torch.where(y > 0, x, y),
    "floor_divide": lambda x, y: x // (y.abs() + 1),
    "unary": lambda x, _: (x.neg(), x.sin(), x.relu(), x.logical_not(), x.flip(0)),
    "resized_out": lambda x, y: torch.mul(x, y, out=x.new_empty(0, dtype=torch.float32)),
    "logical": torch.logical_xor,
    "likes": lambda x, _: (torch.ones_like(x), x.clone(), x.half()),
    "contiguous": lambda x, _: (x.cumsum(0), x.cummax(0), x.tril()),
}
OF_FLOATS = {
    "activations": lambda x, _: (F.gelu(x), F.hardtanh(x), F.softplus(x), F.logsigmoid(x)),
    "of_three": lambda x, y: (torch.addcmul(y, x, y), torch.lerp(y, x, 0.5)),
    "gradients": lambda x, y: (aten.threshold_backward(x, y, 0), aten.tanh_backward(x, y)),
    "complex": lambda x, y: (torch.complex(x, y), torch.complex(x, y) * y),
    "dropout": lambda x, _: torch.native_dropout(x, 0.5, True)[0],
}


@pytest.mark.parametrize("name", OF_ANY_DTYPES | OF_FLOATS)
def test_pointwise_results(name):
    draw = random.Random(name)
    dtypes = [torch.float32, torch.float32 if name in OF_FLOATS else torch.int32]
    for _ in range(60):
        shape = draw.choices([1, 2, 3], k=draw.randint(2, 5))
        other = draw.choice([shape, [draw.choice([size, 1]) for size in shape]])
        operands = [scrambled(each, draw.choice(dtypes), draw) for each in (shape, other)]
        assert_same_strides((OF_ANY_DTYPES | OF_FLOATS)[name], operands)


def with_gradient(layer):
    def both(x, y):
        result = layer(x.requires_grad_(), y)
        return result, torch.autograd.grad(result, x, result)

    return both


LAYERS = {
    "batch_norm": with_gradient(lambda x, _: F.batch_norm(x, None, None, training=True)),
    "group_norm": lambda x, _: F.group_norm(x, 1),
    "mse_loss": with_gradient(lambda x, y: F.mse_loss(x, y, reduction="none")),
    "huber_loss": with_gradient(lambda x, y: F.huber_loss(x, y, reduction="none")),
    "normal": lambda x, y: torch.normal(x, y.abs()),
    "resizing": lambda x, _: F.interpolate(x, scale_factor=2),
}


@pytest.mark.parametrize("name", LAYERS)
def test_results_of_layers(name):
    draw = random.Random(name)
    for _ in range(30):
        shape = draw.choices([2, 3], k=draw.randint(3, 5))
        assert_same_strides(LAYERS[name], [scrambled(shape, torch.float32, draw) for _ in "xy"])


def test_attention_of_queries_whose_rows_have_gaps():
    assert_same_strides(lambda x: F.scaled_dot_product_attention(x, x, x), [values(2, 3, 4, 5).mT])
