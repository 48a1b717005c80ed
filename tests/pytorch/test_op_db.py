"""PyTorch's own table of operators, with its CPU as the oracle."""

import pytest
import torch
from databases import NARROW, assert_same, gradients_of, moved, name_of, on_host, sampled
from op_db_exceptions import FALLBACKS, RANDOM, TIES, UNINITIALIZED, WIDE_STATISTICS
from oracle import DEVICE
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo
from torch.utils._pytree import tree_map_only

DTYPES = [torch.float32, *NARROW, torch.int64, torch.bool, torch.float64, torch.complex64]
# The jiterator compiles CUDA source, whatever its entries say of the CPU.
ENTRIES = [op for op in op_db if not op.name.startswith("jiterator")]
MAY_FALL_BACK = {name for names in FALLBACKS.values() for name in names}

pytestmark = [pytest.mark.usefixtures("fallbacks"), pytest.mark.filterwarnings("ignore")]


def for_entries(check, applies=lambda op: True, dtypes=(torch.float32,)):
    cases = [
        (f"{op.full_name}-{name_of(dtype)}", (op, dtype), [])
        for op in filter(applies, ENTRIES)
        for dtype in dtypes
        if op.supports_dtype(dtype, "cpu")
    ]
    return pytest.mark.parametrize(("op", "dtype"), sampled(check, cases))


def test_most_entries_stay_on_the_device():
    entries = [op for op in ENTRIES if op.supports_dtype(torch.float32, "cpu")]
    assert sum(op.full_name not in MAY_FALL_BACK for op in entries) >= 0.85 * len(entries)


def operands(op, sample, device):
    first, rest, options = moved((sample.input, sample.args, sample.kwargs), device)
    if op.name == "tensor_split":  # its indices stay on the CPU on any device
        rest = sample.args
    return (first, *rest), options


def is_repeatable(op, sample):
    drops = sample.kwargs.get("dropout_p") or (
        op.name.endswith("multi_head_attention_forward") and sample.args[9]
    )
    draws_windows = "fractional" in op.name and sample.kwargs.get("_random_samples") is None
    return op.name not in RANDOM | UNINITIALIZED and not drops and not draws_windows


def values_at(op, sample, positions):
    place = int(op.name in ("kthvalue", "topk"))
    dimension = sample.kwargs.get("dim", sample.args[place] if len(sample.args) > place else -1)
    if positions.dim() < sample.input.dim():
        positions = positions.unsqueeze(dimension)
    return sample.input.detach().gather(dimension, positions)


def compare(op, sample, actual, expected, dtype=torch.float32):
    if not is_repeatable(op, sample):
        actual, expected = tree_map_only(torch.Tensor, torch.zeros_like, (actual, expected))
    if op.name in TIES and len(expected) == 2:
        actual, expected = ([x[0], values_at(op, sample, x[1])] for x in (actual, expected))
    assert_same(actual, expected, dtype)


def forward(op, sample, device):
    arguments, options = operands(op, sample, device)
    return on_host(op(*arguments, **options))


def in_wider(op, sample, dtype, wider, like):
    """The CPU's results for the same operands in a wider dtype, rounded once."""
    wide = sample.transform(lambda x: x.to(wider) if getattr(x, "dtype", 0) == dtype else x)
    return [x.to(model.dtype) for x, model in zip(forward(op, wide, "cpu"), like, strict=True)]


@for_entries("forward", dtypes=DTYPES)
def test_forward(op, dtype, fallbacks):
    for sample in op.sample_inputs("cpu", dtype):
        actual, expected = forward(op, sample, DEVICE), forward(op, sample, "cpu")
        if op.name in WIDE_STATISTICS:
            actual[1:] = [x.to(dtype) for x in actual[1:]]
            expected[1:] = [x.to(dtype) for x in expected[1:]]
        try:
            compare(op, sample, actual, expected, dtype)
        except AssertionError:
            if dtype not in NARROW:
                raise
            # The CPU rounds some narrow sums as it goes, so its float32 is the better judge.
            compare(op, sample, actual, in_wider(op, sample, dtype, torch.float32, expected), dtype)
    assert dtype != torch.float32 or op.full_name in MAY_FALL_BACK or not fallbacks()


def is_elementwise(op):
    return isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)


@for_entries("extremes", is_elementwise, (torch.float32, torch.int64))
def test_extreme_values(op, dtype):
    """The reference inputs hold huge and tiny numbers, infinities, NaN and both zeros."""
    for sample in op.reference_inputs("cpu", dtype):
        try:
            (expected, *rest) = forward(op, sample, "cpu")
        except RuntimeError:
            continue
        actual = forward(op, sample, DEVICE)
        if expected.dtype == torch.float32:  # where the CPU's float32 is rough, float64 decides
            exact = in_wider(op, sample, dtype, torch.float64, [expected, *rest])[0]
            is_exact = torch.isclose(actual[0], exact, 1e-5, 0, equal_nan=True)
            expected = exact.where(is_exact, expected)
        compare(op, sample, actual, [expected, *rest])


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
    results = sample.output_process_fn_grad(op(*arguments, **options))
    return gradients_of(results, (arguments, options), device)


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


@for_entries("strided", lambda op: not op.name.startswith("sparse."))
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
def test_gradients(op, dtype, fallbacks):
    compare_where_the_cpu_can(gradients, op, op.sample_inputs("cpu", dtype, requires_grad=True))
    assert op.full_name in MAY_FALL_BACK or not fallbacks()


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
