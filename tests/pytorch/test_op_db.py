"""PyTorch's own table of operators, with its CPU as the oracle."""

import copy
import dataclasses

import pytest
import torch
from databases import NARROW, assert_same, gradients_of, moved, name_of, on_host, sampled
from op_db_exceptions import (
    FALLBACKS,
    ILL_CONDITIONED,
    ILL_CONDITIONED_RESULTS,
    OVERFLOWING,
    POLES,
    RANDOM,
    SPECTRA,
    TIES,
    TO_INTEGERS,
    UNINITIALIZED,
    WIDE_STATISTICS,
)
from oracle import DEVICE
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, SampleInput, UnaryUfuncInfo
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

DTYPES = [torch.float32, *NARROW, torch.int64, torch.bool, torch.float64, torch.complex64]
# The jiterator compiles CUDA source, whatever its entries say of the CPU.
ENTRIES = [op for op in op_db if not op.name.startswith("jiterator")]
MAY_FALL_BACK = {name for names in FALLBACKS.values() for name in names}
REFUSALS = (RuntimeError, TypeError, ValueError)  # how the CPU says that a sample lacks a form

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
    assert sum(op.full_name not in MAY_FALL_BACK for op in entries) >= 0.97 * len(entries)


def operands(op, sample, device):
    first, rest, options = moved((sample.input, sample.args, sample.kwargs), device)
    if op.name == "tensor_split":  # its indices stay on the CPU on any device
        rest = sample.args
    if getattr(options.get("options"), "acc_policy", None) == "auto" and first.dtype in NARROW:
        # For "auto", linear_cross_entropy picks its precision by device. This is the CPU's pick.
        chosen = {"acc_policy": "accurate", "acc_dtype": torch.float32}
        options["options"] = dataclasses.replace(options["options"], **chosen)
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


def invariants_of(op, results):
    if op.name == "linalg.eigh":
        results = results[1], *results
    left, values, right = results
    right = right if op.name == "linalg.svd" else right.mH
    count = values.shape[-1]
    product = left[..., :count] * values.unsqueeze(-2) @ right[..., :count, :]
    return [values, product, left.mH @ left, right @ right.mH]


def compare(op, sample, actual, expected, dtype=torch.float32):
    if not is_repeatable(op, sample):
        actual, expected = tree_map_only(torch.Tensor, torch.zeros_like, (actual, expected))
    is_result = not getattr(sample.input, "requires_grad", False)
    if op.name in SPECTRA and is_result:
        actual, expected = (invariants_of(op, x) for x in (actual, expected))
    if op.name in ILL_CONDITIONED_RESULTS and is_result and dtype == torch.float32:
        assert_nearly_as_exact(forward, op, sample, actual, expected)
        return
    has_positions = len(expected) == 2 or op.name == "argsort"
    if op.name in TIES and has_positions and not sample.kwargs.get("stable"):
        actual, expected = ([*x[:-1], values_at(op, sample, x[-1])] for x in (actual, expected))
    assert_same(actual, expected, dtype)


def forward(op, sample, device):
    arguments, options = operands(op, sample, device)
    return tree_leaves(op(*arguments, **options))


def names_cuda(sample):
    """Where PyTorch has a GPU of its own, some samples put their results there."""
    leaves = tree_leaves((sample.input, sample.args, sample.kwargs))
    places = [getattr(leaf, "device", leaf) for leaf in leaves]
    return any("cuda" in str(place) for place in places if isinstance(place, str | torch.device))


def outcomes(form, op, samples, refusals=()):
    """Each sample with our results and the CPU's, but for those that the CPU refuses so."""
    taken, actual, expected = [], [], []
    for sample in filter(lambda sample: not names_cuda(sample), samples):
        try:
            expected.append(form(op, sample, "cpu"))
        except tuple(refusals):
            continue
        actual.append(form(op, sample, DEVICE))
        taken.append(copy.copy(sample))
        taken[-1].input = moved(sample.input, "cpu")  # later samples may overwrite it
    if not taken:
        pytest.skip("the CPU takes no sample in this form")
    return zip(taken, on_host(actual), on_host(expected), strict=True)


def in_float64(form, op, sample, dtype, like):
    """The CPU's results for the same operands as float64, rounded once."""

    def widen(x):
        if torch.is_tensor(x) and x.dtype == dtype:
            return x.detach().double().requires_grad_(x.requires_grad)
        return torch.float64 if x is dtype else x

    first, rest, options = tree_map(widen, (sample.input, sample.args, sample.kwargs))
    wide = SampleInput(first, args=rest, kwargs=options)
    return [x.to(model.dtype) for x, model in zip(form(op, wide, "cpu"), like, strict=True)]


def assert_nearly_as_exact(form, op, sample, actual, expected):
    wide = in_float64(form, op, sample, torch.float32, expected)
    for ours, theirs, exact in zip(actual, expected, wide, strict=True):
        cpu_error = max((theirs - exact).abs().flatten().tolist(), default=0)
        torch.testing.assert_close(ours, exact, rtol=1e-4, atol=1e-4 + 2 * cpu_error)


@for_entries("forward", dtypes=DTYPES)
def test_forward(op, dtype, fallbacks):
    for sample, actual, expected in outcomes(forward, op, op.sample_inputs("cpu", dtype)):
        if op.name in WIDE_STATISTICS:
            actual[1:] = [x.to(dtype) for x in actual[1:]]
            expected[1:] = [x.to(dtype) for x in expected[1:]]
        try:
            compare(op, sample, actual, expected, dtype)
        except AssertionError:
            if dtype not in NARROW:
                raise
            # The CPU rounds some narrow sums as it goes, so its float64 is the better judge.
            compare(op, sample, actual, in_float64(forward, op, sample, dtype, expected), dtype)
    assert dtype != torch.float32 or op.full_name in MAY_FALL_BACK or not fallbacks()


def is_elementwise(op):
    return isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)


@for_entries("extremes", is_elementwise, (torch.float32, torch.int64))
def test_extreme_values(op, dtype):
    """The reference inputs hold huge and tiny numbers, infinities, NaN and both zeros."""
    samples = op.reference_inputs("cpu", dtype)
    for sample, actual, (expected, *rest) in outcomes(forward, op, samples, [RuntimeError]):
        if expected is NotImplemented:
            continue
        if expected.dtype == torch.float32:  # where the CPU's float32 is rough, float64 decides
            exact = in_float64(forward, op, sample, dtype, [expected, *rest])[0]
            is_exact = torch.isclose(actual[0], exact, 1e-5, 0, equal_nan=True)
            expected = exact.where(is_exact, expected)
        if op.name in TO_INTEGERS and dtype.is_floating_point:
            expected = expected.where(sample.input.abs() < 2**31, actual[0])
        if op.full_name in POLES and 1 in (*sample.args, sample.kwargs.get("n")):
            is_pole = (sample.input < 0) & (sample.input.double().frac() == 0)
            expected = expected.masked_fill(is_pole, torch.inf)
        if op.name in OVERFLOWING:
            expected = expected.masked_fill(expected.isnan() & (actual[0] == 0), 0)
        compare(op, sample, actual, [expected, *rest])


def in_place(op, sample, device):
    arguments, options = operands(op, sample, device)
    op.inplace_variant(*arguments, **options)
    return [arguments[0]]


def into_out(op, sample, device):
    arguments, options = operands(op, sample, device)
    out = tree_map_only(torch.Tensor, lambda x: x.new_empty(0), op(*arguments, **options))
    op(*arguments, **options, out=out)
    return tree_leaves(out)


def gradients(op, sample, device):
    arguments, options = operands(op, sample, device)
    results = sample.output_process_fn_grad(op(*arguments, **options))
    return gradients_of(results, (arguments, options))


def compare_where_the_cpu_can(form, op, samples):
    for outcome in outcomes(form, op, samples, REFUSALS):
        compare(op, *outcome)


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
    samples = op.sample_inputs("cpu", dtype, requires_grad=True)
    for sample, actual, expected in outcomes(gradients, op, samples, REFUSALS):
        if op.name in ILL_CONDITIONED:
            assert_nearly_as_exact(gradients, op, sample, actual, expected)
        else:
            compare(op, sample, actual, expected)
    assert op.full_name in MAY_FALL_BACK or not fallbacks()


def is_refused(op, sample, device):
    try:
        on_host(forward(op, sample, device))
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
