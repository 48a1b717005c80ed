"""The pairs of operator and dtype that op_db lists for CUDA and not for the CPU. The oracle is the
CPU in a wider dtype."""

import pytest
import torch
from databases import TOLERANCES, moved, name_of, sampled
from oracle import DEVICE
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

# test_cuda_attention.py has these, which the CPU lacks in every dtype.
ATTENTIONS = ("_flash_attention_forward", "_efficient_attention_forward")
PAIRS = [
    (f"{op.full_name}-{name_of(dtype)}", (op, dtype), [])
    for op in op_db
    if not op.name.endswith(ATTENTIONS)
    for dtype in sorted(op.supported_dtypes("cuda") - op.supported_dtypes("cpu"), key=str)
]
FALLING_BACK = {
    "acos", "acosh", "asin", "asinh", "atan", "atanh", "lerp", "logaddexp", "prod",
    "nn.functional.conv_transpose2d", "nn.functional.conv_transpose3d", "sparse.sampled_addmm",
}  # fmt: skip

pytestmark = pytest.mark.filterwarnings("ignore")


def sum_of_numbers(x, *dim, **options):
    return x.masked_fill(x.isnan(), 0).sum(*dim, **{"dim": None} | options)


def mean_of_numbers(x, **options):
    return sum_of_numbers(x, **options) / sum_of_numbers(~x.isnan(), **options | {"dtype": None})


FORMULAS = {"nansum": sum_of_numbers, "nanmean": mean_of_numbers}


def wider(op, dtype):
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point or op.name == "histc" else torch.int64


def result_dtype(op, dtype, exact):
    """What CUDA gives, where the CPU gives `exact` for the wider dtype."""
    if not exact.is_floating_point and not exact.is_complex:
        return exact if op.name == "trace" else dtype
    if op.name.startswith("fft.") or op.name == "stft":
        part = torch.float32 if dtype == torch.bfloat16 else dtype.to_real()
        return part.to_complex() if exact.is_complex else part
    if dtype == torch.bool:
        return torch.float32
    return dtype if exact.is_complex else dtype.to_real()


def compare(op, ours, exact):
    part = ours.dtype.to_real()
    relative = 0 if not part.is_floating_point or part.itemsize == 1 else TOLERANCES.get(part, 1e-4)
    pair = [x.to(exact.dtype).to_dense() for x in (ours.cpu(), exact.to(ours.dtype))]
    if exact.is_complex():  # the distance between two infinities would be NaN
        pair = [x.nan_to_num(torch.nan, 1e9, -1e9) for x in pair]
    # PyTorch makes a complex convolution of three real ones, rounds each, and subtracts them.
    scale = exact.abs().max().item() if ".conv" in op.name else 1
    torch.testing.assert_close(*pair, rtol=relative, atol=relative * scale, equal_nan=True)


def test_there_are_such_pairs():
    assert len(PAIRS) > 60


@pytest.mark.parametrize(("op", "dtype"), sampled("cuda dtypes", PAIRS))
def test_forward(op, dtype, fallbacks):
    wide = wider(op, dtype)

    def widen(x):
        if torch.is_tensor(x) and x.dtype == dtype:
            return x.to(wide)
        return wide if x is dtype else x

    samples = list(op.sample_inputs("cpu", dtype))
    assert samples
    for sample in samples:
        if op.name == "__rmod__":  # CUDA leaves it open what a divisor of 0 gives
            sample.input[sample.input == 0] = 1
        if op.name == "nn.functional.rrelu":  # test_distributions.py has its random slopes
            sample.kwargs["training"] = False
        operands = sample.input, sample.args, sample.kwargs
        first, rest, options = moved(operands, DEVICE)
        actual = tree_leaves(op(first, *rest, **options))
        first, rest, options = tree_map(widen, operands)
        expected = tree_leaves(FORMULAS.get(op.name, op)(first, *rest, **options))
        for ours, exact in zip(actual, expected, strict=True):
            assert ours.dtype == result_dtype(op, dtype, exact.dtype)
            compare(op, ours, exact)
    assert op.name in FALLING_BACK or not fallbacks()
