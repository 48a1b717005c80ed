"""PyTorch's own table of optimizers, and its lists of foreach operators."""

import copy

import pytest
import torch
from databases import NARROW, assert_same, moved, name_of, on_host, sampled
from oracle import DEVICE
from torch.testing._internal import common_methods_invocations as invocations
from torch.testing._internal.common_optimizers import optim_db
from torch.utils._pytree import tree_map_only

pytestmark = pytest.mark.filterwarnings("ignore")

OPTIMIZERS = [
    (f"{entry.optim_cls.__name__}-{form}", (entry, form), [])
    for entry in optim_db
    for form in ("forloop", *entry.supported_impls)
    if form != "differentiable"
]


def trained(entry, form, options, device):
    """The parameters after three steps towards fixed targets."""
    torch.manual_seed(0)
    shapes = [(5, 3), (4, 4), (2, 7)]
    parameters = [torch.randn(shape).to(device).requires_grad_() for shape in shapes]
    targets = [torch.randn(shape).to(device) for shape in shapes]
    options = copy.deepcopy(options)
    if "foreach" in entry.supported_impls:
        options["foreach"] = form == "foreach"
    if form == "fused":
        options["fused"] = True
    optimizer = entry.optim_cls(parameters, **options)

    def closure():
        optimizer.zero_grad()
        loss = sum((x - y).square().mean() for x, y in zip(parameters, targets, strict=True))
        # The distance has no maximum, so a line search for one would run until it overflowed.
        loss = -loss if options.get("maximize") else loss
        loss.backward()
        for parameter in parameters if entry.only_supports_sparse_grads else []:
            parameter.grad = parameter.grad.to_sparse()
        return loss

    for _ in range(3):
        optimizer.step(closure)
    return on_host(parameters)


@pytest.mark.parametrize(("entry", "form"), sampled("optimizers", OPTIMIZERS))
def test_optimizer(entry, form, fallbacks):
    compared = 0
    for settings in entry.optim_inputs_func(device="cpu"):
        try:
            expected = trained(entry, form, settings.kwargs, "cpu")
        except (RuntimeError, ValueError):  # these settings do not suit this form
            continue
        actual = trained(entry, form, settings.kwargs, DEVICE)
        # Muon computes its step in bfloat16.
        assert_same(actual, expected, torch.float16 if "Muon" in entry.name else torch.float32)
        compared += 1
    assert compared
    assert not fallbacks()


FOREACH = [
    (f"{op.name}-{name_of(dtype)}", (op, dtype), [])
    for kind in ("unary", "binary", "pointwise", "reduce", "other")
    for op in getattr(invocations, f"foreach_{kind}_op_db")
    for dtype in (torch.float32, torch.bfloat16, torch.int64)
    if op.supports_dtype(dtype, "cpu")
]


def applied(function, sample, device, widens=False):
    def move(value):
        if torch.is_tensor(value) and value.dim() == 1 and value is not sample.input:
            return value  # a tensor of scalars stays on the CPU
        if widens:
            value = tree_map_only(torch.Tensor, torch.Tensor.float, value)
        return moved(value, device)

    first, options = move(sample.input), dict(sample.kwargs)
    options = {name: move(value) for name, value in options.items() if name != "disable_fastpath"}
    return on_host(list(function(first, *map(move, sample.args), **options) or first))


@pytest.mark.parametrize(("op", "dtype"), sampled("foreach", FOREACH))
def test_foreach(op, dtype, fallbacks):
    compared = 0
    for sample in op.sample_inputs("cpu", dtype, num_input_tensors=[3]):
        for function in filter(None, (op.method_variant, op.inplace_variant)):
            try:
                expected = applied(function, sample, "cpu")
            except (RuntimeError, TypeError):  # not every sample is valid in every form
                continue
            actual = applied(function, sample, DEVICE)
            try:
                assert_same(actual, expected, dtype)
            except AssertionError:
                if dtype not in NARROW:
                    raise
                exact = zip(applied(function, sample, "cpu", True), expected, strict=True)
                assert_same(actual, [x.to(narrow.dtype) for x, narrow in exact], dtype)
            compared += 1
    if not compared:
        pytest.skip("the CPU takes no sample")
    assert dtype != torch.float32 or not fallbacks()
