"""A linear layer is one operator here, and must still do all that PyTorch's own does."""

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE, SUMS, agrees, values
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode


def operands():
    return values(2, 3, 5), values(4, 5), values(4)


@pytest.mark.parametrize(
    "shapes",
    [
        [(6, 5), (4, 5), (4,)],
        [(1, 5), (4, 5), (4,)],
        [(2, 3, 2, 5), (4, 5)],
        [(5,), (4, 5), (4,)],
        [(6, 5), (5,)],
        [(6, 5), (4, 5), (1,)],
        [(0, 5), (4, 5), (4,)],
    ],
)
def test_shapes(shapes):
    agrees(F.linear, *(values(*shape) for shape in shapes), gradients=True, **SUMS)


def test_strided_operands():
    strided = values(3, 2, 10)[..., ::2].transpose(0, 1), values(5, 4).t(), values(8)[::2]
    agrees(F.linear, *strided, gradients=True, **SUMS)


def test_it_is_one_step():
    moved = [operand.to(DEVICE).requires_grad_() for operand in operands()]
    assert F.linear(*moved).grad_fn.next_functions[0][0].variable is moved[0]


def second_derivatives(*tensors):
    tensors = [tensor.requires_grad_() for tensor in tensors]
    first = torch.autograd.grad(F.linear(*tensors).tanh().sum(), tensors, create_graph=True)
    return [x.detach() for x in torch.autograd.grad(sum(x.square().sum() for x in first), tensors)]


def forward_derivative(x, weight, bias):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x.requires_grad_(), x.detach().cos())
        result = F.linear(dual, weight.requires_grad_(), bias)
        return forward_ad.unpack_dual(result).tangent.detach()


def batched_gradients(*tensors):
    return torch.autograd.functional.jacobian(F.linear, tensors, vectorize=True)


def gradients_of_each_sample(x, weight, bias):
    gradient = torch.func.grad(lambda w, row: F.linear(row, w, bias).square().sum())
    return torch.func.vmap(gradient, (None, 0))(weight, x)


def input_changed_after_a_frozen_layer(x, weight, bias):
    hidden = x.requires_grad_() * 2
    result = F.linear(hidden, weight, bias)
    hidden.zero_()
    return torch.autograd.grad(result.sum(), x)


def strided_input_changed_afterwards(x, weight, bias):
    hidden = (x.requires_grad_() * 2).transpose(0, 1)
    hidden[..., :4] += F.linear(hidden, weight.requires_grad_(), bias)
    return torch.autograd.grad(hidden.sum(), (x, weight))


def weight_replaced_afterwards(x, weight, bias):
    result = F.linear(x.requires_grad_(), weight.requires_grad_(), bias)
    weight.data = weight.data * 2
    return torch.autograd.grad(result.sum(), x)


def without_autograd(*tensors):
    with torch.inference_mode():
        return F.linear(*tensors), F.linear(tensors[0][0, 0], *tensors[1:])


def counted_operations(*tensors):
    with FlopCounterMode(display=False) as counter:
        F.linear(*(tensor.requires_grad_() for tensor in tensors)).sum().backward()
    return torch.tensor(counter.get_total_flops(), device=tensors[0].device)


@pytest.mark.parametrize(
    "use",
    [
        second_derivatives,
        forward_derivative,
        batched_gradients,
        gradients_of_each_sample,
        input_changed_after_a_frozen_layer,
        strided_input_changed_afterwards,
        weight_replaced_afterwards,
        without_autograd,
        counted_operations,
    ],
)
def test_uses(use):
    agrees(use, *operands(), **SUMS)


def test_shapes_that_do_not_fit_get_pytorchs_error():
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        F.linear(torch.ones(2, 3, device=DEVICE), torch.ones(4, 5, device=DEVICE))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_product_for_the_vendors_library_takes_a_misaligned_bias(dtype):
    x, weight = (torch.randint(-2, 3, shape).to(dtype) for shape in [(1024, 256), (1024, 256)])
    agrees(F.linear, x, weight, torch.arange(1025).to(dtype)[1:])
