"""PyTorch's own table of operators, with its CPU as the oracle. Fallbacks are allowed here."""

import random

import pytest
import torch
from op_db_exceptions import FAULTS, RANDOM, UNINITIALIZED, UNSUPPORTED, WIDE_STATISTICS
from oracle import DEVICE, copy_to
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

DTYPES = [torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.bool]
QUICK_SHARE = 0.1
# For narrow floats, two units in the last place.
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
# The jiterator compiles CUDA source, whatever its entries say of the CPU.
ENTRIES = [op for op in op_db if not op.name.startswith("jiterator")]

pytestmark = [pytest.mark.usefixtures("fallbacks"), pytest.mark.filterwarnings("ignore")]


def for_entries(check, applies=lambda op: True, dtypes=(torch.float32,)):
    """A seeded share of them is quick."""
    draws, cases = random.Random(check), []
    for op in filter(applies, ENTRIES):
        for dtype in filter(lambda dtype: op.supports_dtype(dtype, "cpu"), dtypes):
            marks = [] if draws.random() < QUICK_SHARE else [pytest.mark.slow]
            if reason := UNSUPPORTED.get(op.name):
                marks.append(pytest.mark.xfail(reason=reason, raises=RuntimeError, strict=True))
            elif reason := FAULTS.get((check, op.full_name, dtype)):
                marks.append(pytest.mark.xfail(reason=reason, strict=True))
            name = f"{op.full_name}-{str(dtype).removeprefix('torch.')}"
            cases.append(pytest.param(op, dtype, id=name, marks=marks))
    return pytest.mark.parametrize(("op", "dtype"), cases)


def operands(op, sample, device):
    def move(value):
        if not isinstance(value, torch.Tensor):
            return device if isinstance(value, str) and value == "cpu" else value
        if value.layout != torch.strided:
            return value.to(device)
        return copy_to(value.detach(), device).requires_grad_(value.requires_grad)

    first, rest, options = tree_map(move, (sample.input, sample.args, sample.kwargs))
    if op.name == "tensor_split":  # its indices stay on the CPU on any device
        rest = sample.args
    return (first, *rest), options


def on_host(results):
    return tree_map_only(torch.Tensor, lambda x: x.detach().cpu(), tree_leaves(results))


def is_repeatable(op, sample):
    drops = sample.kwargs.get("dropout_p") or (
        op.name.endswith("multi_head_attention_forward") and sample.args[9]
    )
    return op.name not in RANDOM | UNINITIALIZED and not drops


def compare(op, sample, actual, expected, dtype=torch.float32):
    if not is_repeatable(op, sample):
        actual, expected = tree_map_only(torch.Tensor, torch.zeros_like, (actual, expected))
    tolerance = TOLERANCES.get(dtype, 1e-4)
    for ours, theirs in zip(actual, expected, strict=True):
        exact = torch.is_tensor(theirs) and not (theirs.is_floating_point() or theirs.is_complex())
        allowed = 0 if exact else tolerance
        torch.testing.assert_close(ours, theirs, rtol=allowed, atol=allowed, equal_nan=True)


def forward(op, sample, device):
    arguments, options = operands(op, sample, device)
    return on_host(op(*arguments, **options))


@for_entries("forward", dtypes=DTYPES)
def test_forward(op, dtype):
    for sample in op.sample_inputs("cpu", dtype):
        actual, expected = forward(op, sample, DEVICE), forward(op, sample, "cpu")
        if op.name in WIDE_STATISTICS:
            actual[1:] = [x.to(dtype) for x in actual[1:]]
            expected[1:] = [x.to(dtype) for x in expected[1:]]
        try:
            compare(op, sample, actual, expected, dtype)
        except AssertionError:
            if dtype not in TOLERANCES:
                raise
            # The CPU rounds some narrow sums as it goes, so its float32 is the better judge.
            wide = sample.transform(lambda x: x.float() if getattr(x, "dtype", 0) == dtype else x)
            exact = zip(forward(op, wide, "cpu"), expected, strict=True)
            compare(op, sample, actual, [x.to(narrow.dtype) for x, narrow in exact], dtype)


def in_place(op, sample, device):
    arguments, options = operands(op, sample, device)
    op.inplace_variant(*arguments, **options)
    return on_host(arguments[0])


def into_out(op, sample, device):
    arguments, options = operands(op, sample, device)
    out = tree_map_only(torch.Tensor, lambda x: x.new_empty(0), op(*arguments, **options))
    op(*arguments, **options, out=out)
    return on_host(out)


def gradients(op, sample, device):
    arguments, options = operands(op, sample, device)
    results = tree_leaves(sample.output_process_fn_grad(op(*arguments, **options)))
    inputs, results = (
        [leaf for leaf in leaves if getattr(leaf, "requires_grad", False)]
        for leaves in (tree_leaves((arguments, options)), results)
    )
    seeds = [torch.linspace(-1, 2, x.numel()).view(x.shape).to(device, x.dtype) for x in results]
    return on_host(torch.autograd.grad(results, inputs, seeds, materialize_grads=True))


def compare_where_the_cpu_can(form, op, samples):
    compared = 0
    for sample in samples:
        try:
            expected = form(op, sample, "cpu")
        except (RuntimeError, TypeError, ValueError):  # this sample has no such form
            continue
        compare(op, sample, form(op, sample, DEVICE), expected)
        compared += 1
    if not compared:
        pytest.skip("the CPU takes no sample in this form")


@for_entries("strided")
def test_strided(op, dtype):
    samples = (sample.noncontiguous() for sample in op.sample_inputs("cpu", dtype))
    compare_where_the_cpu_can(forward, op, samples)


@for_entries("in place", lambda op: op.inplace_variant)
def test_in_place(op, dtype):
    samples = (sample for sample in op.sample_inputs("cpu", dtype) if not sample.broadcasts_input)
    compare_where_the_cpu_can(in_place, op, samples)


@for_entries("out", lambda op: op.supports_out)
def test_out(op, dtype):
    compare_where_the_cpu_can(into_out, op, op.sample_inputs("cpu", dtype))


@for_entries("gradients", lambda op: op.supports_autograd)
def test_gradients(op, dtype):
    compare_where_the_cpu_can(gradients, op, op.sample_inputs("cpu", dtype, requires_grad=True))


def is_refused(op, sample, device):
    try:
        forward(op, sample, device)
    except Exception:
        return True
    return False


@for_entries("errors", lambda op: op.error_inputs_func)
def test_what_the_cpu_refuses_is_refused(op, dtype):
    for error in op.error_inputs("cpu"):
        sample = error.sample_input
        assert is_refused(op, sample, DEVICE) or not is_refused(op, sample, "cpu"), (
            error.error_regex
        )
