"""Operators that CUDA has and the CPU lacks, against what the CPU makes of their definitions."""

import re

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE, SUMS, agrees, values

NARROW = [torch.float16, torch.bfloat16]
# CUDA's operators that we lack, with the reason.
ABSENT = {
    "AMD's library": r"_?(use_)?miopen_",
    "PyTorch calls them only for tensors that are really CUDA's": (
        r"_use_cudnn_|_cudnn_(ctc|rnn|init)|cudnn_(batch_norm|affine|grid)|_thnn_fused_.*_backward"
        r"|cudnn_convolution\.out|_conv_depthwise2d\.out|_fill_mem_eff_dropout_mask_"
    ),
    "they need sparse matrix units or Triton": r"_cslt_|.*_semi_structured|_triton_",
    "quantized products": (
        r".*_scales_and_zeros|.*\.quantized|_mixed_dtypes_linear|_scaled_(grouped_mm|mm_v2|addmm)|_quantize_"
    ),
}


def test_each_operator_of_cuda_is_served_or_listed():
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    elsewhere = ["CPU", "PrivateUse1", "CompositeImplicitAutograd", "CompositeExplicitAutograd"]
    elsewhere += ["CompositeExplicitAutogradNonFunctional"]
    absent = re.compile(f"aten::({'|'.join(ABSENT.values())})")
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    assert not [
        name
        for name in names
        if has(name, "CUDA") and not any(has(name, key) for key in elsewhere)
        if not absent.match(name)
    ]


def test_an_absent_operator_says_so():
    with pytest.raises(NotImplementedError, match="_cslt_compress has no kernel for this device"):
        torch._cslt_compress(torch.ones(16, 16, device=DEVICE))


# ---- Products


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("name", ["mm", "bmm", "addmm", "baddbmm"])
def test_products_can_stay_wide(name, dtype):
    """The sums are past float16's range, and have more digits than bfloat16."""
    batch = (2,) * name.endswith("bmm")
    factors = [values(*batch, *size, dtype=torch.int8) * 13 for size in ((5, 64), (64, 3))]
    product = getattr(torch, name)
    for addend_dtype in [dtype, torch.float32] if "add" in name else [None]:
        addends = [values(3, dtype=torch.int8).to(addend_dtype)] if addend_dtype else []
        options = {"beta": 2, "alpha": 4} if addend_dtype else {}
        operands = [*addends, *(x.to(dtype) for x in factors)]
        expected = product(*(x.float() for x in operands), **options)
        given, out = [x.to(DEVICE) for x in operands], torch.empty(0, device=DEVICE)
        product(*given, torch.float32, **options, out=out)
        for result in out, product(*given, torch.float32, **options):
            torch.testing.assert_close(result.cpu(), expected, rtol=0, atol=0)
        assert product(*(x.to(dtype) for x in given), dtype, **options).dtype == dtype


def test_products_cannot_be_narrowed():
    x = torch.ones(2, 2, device=DEVICE)
    with pytest.raises(RuntimeError, match="mm: out_dtype must be"):
        torch.mm(x, x, torch.float16)


GROUPED_SHAPES = {
    "rows": ((24, 8), (4, 8, 16)),
    "columns": ((4, 16, 8), (8, 24)),
    "depth": ((8, 24), (24, 16)),
    "batch": ((4, 8, 16), (4, 16, 8)),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("cut", GROUPED_SHAPES)
def test_grouped_products(cut, dtype):
    def multiply(left, right, ends):
        return torch._grouped_mm(left, right, None if cut == "batch" else ends)

    operands = [values(*shape, dtype=torch.int8).to(dtype) for shape in GROUPED_SHAPES[cut]]
    ends = torch.tensor([8, 8, 16, 24], dtype=torch.int32)
    agrees(multiply, *operands, ends, gradients=True, **SUMS if dtype == torch.float32 else {})


def test_grouped_products_take_any_strides_and_zero_the_rest():
    left, right = values(9, 3), values(2, 3, 10)[..., ::2]
    ends = torch.tensor([2, 7], dtype=torch.int32, device=DEVICE)
    expected = torch.cat([left[:2] @ right[0], left[2:7] @ right[1], torch.zeros(2, 5)])
    result = torch._grouped_mm(left.to(DEVICE), right.to(DEVICE), ends)
    torch.testing.assert_close(result.cpu(), expected)


@pytest.mark.parametrize("ends", [[5, 3], [-1, 3], [3, 9], [8]])
def test_groups_must_lie_in_order_within_the_rows(ends):
    left, right = torch.ones(8, 4, device=DEVICE), torch.ones(2, 4, 4, device=DEVICE)
    with pytest.raises(RuntimeError, match=r"group \d ends at|one integer for each group"):
        torch._grouped_mm(left, right, torch.tensor(ends, dtype=torch.int32, device=DEVICE))


@pytest.mark.parametrize(
    ("call", "definition"),
    [
        (
            lambda x, w, b: torch.cudnn_convolution(x, w, [1, 0], [2, 1], [1, 2], 4, *[False] * 3),
            lambda x, w, b: F.conv2d(x, w, None, (2, 1), (1, 0), (1, 2), 4),
        ),
        (
            lambda x, w, b: torch.cudnn_convolution_transpose(
                x, w, [1, 0], [1, 0], [2, 1], [1, 1], 1, *[False] * 3
            ),
            lambda x, w, b: F.conv_transpose2d(x, w, None, (2, 1), (1, 0), (1, 0)),
        ),
        (
            lambda x, w, b: torch.cudnn_convolution_relu(x, w, b, [1, 1], [1, 1], [1, 1], 4),
            lambda x, w, b: F.conv2d(x, w, b, 1, 1, 1, 4).relu(),
        ),
        (
            lambda x, w, b: torch.cudnn_convolution_add_relu(x, w, x, 2, b, *[[1, 1]] * 3, 4),
            lambda x, w, b: (F.conv2d(x, w, b, 1, 1, 1, 4) + 2 * x).relu(),
        ),
        (
            lambda x, w, b: torch.ops.aten._conv_depthwise2d(x, w, [3, 3], b, *[[1, 1]] * 3),
            lambda x, w, b: F.conv2d(x, w, b, 1, 1, 1, 4),
        ),
        (
            lambda x, w, b: torch.ops.aten.conv_depthwise3d(
                x[:, :, None], w[:, :, None], [1, 3, 3], b, *[[1, 1, 1]] * 3
            ),
            lambda x, w, b: F.conv3d(x[:, :, None], w[:, :, None], b, 1, 1, 1, 4),
        ),
    ],
)
def test_convolutions_by_cudas_names(call, definition):
    def convolve(*operands):
        return (definition if operands[0].is_cpu else call)(*operands)

    agrees(convolve, values(2, 4, 6, 7), values(4, 1, 3, 3), values(4), gradients=True, **SUMS)


# ---- Histograms


def counted(numbers, bins, low, high):
    counts = [0] * bins
    for number in numbers:
        if low <= number <= high:
            counts[min((number - low) * bins // (high - low), bins - 1)] += 1
    return counts


@pytest.mark.parametrize(
    ("numbers", "bins", "bounds"),
    [
        ([0, 2, 2, 3, 4, -1], 4, (0, 3)),
        ([2**60 + n for n in range(-1, 9)], 3, (2**60, 2**60 + 7)),
        ([-(2**63), -1, 0, 2**62, 2**63 - 1], 5, None),
        ([1, 2, 3], 7, None),
        (list(range(5000)), 300, (7, 4000)),
    ],
)
def test_histograms_of_integers_are_exact(numbers, bins, bounds):
    counts = torch.histc(torch.tensor(numbers, device=DEVICE), bins, *bounds or ())
    assert counts.tolist() == counted(numbers, bins, *bounds or (min(numbers), max(numbers)))


def test_a_histogram_of_one_integer_has_it_in_the_middle():
    assert torch.histc(torch.tensor([5, 5], device=DEVICE), 4).tolist() == [0, 0, 2, 0]


# ---- The steps of SyncBatchNorm


@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_batch_norm_in_steps(dtype, affine):
    """Three processes share the batch, and one has none of it."""
    x, gradient = values(7, 3, 4, 5, dtype=dtype) + 3, values(7, 3, 4, 5, dtype=dtype)
    parameters = [values(3), values(3)] if affine else []
    leaves = [each.double().requires_grad_() for each in (x, *parameters)]
    running = [torch.zeros(3).double(), torch.ones(3).double()]
    y = F.batch_norm(leaves[0], *running, *leaves[1:], training=True, momentum=0.3)
    expected = [y.detach(), *running, *torch.autograd.grad(y, leaves, gradient.double())]

    weight, bias = [each.to(DEVICE) for each in parameters] or (None, None)
    running = [torch.zeros(3, device=DEVICE), torch.ones(3, device=DEVICE)]
    parts = x.to(DEVICE, memory_format=torch.channels_last).split([2, 5])
    pairs = list(zip(gradient.to(DEVICE).split([2, 5]), parts, strict=True))
    own = [torch.batch_norm_stats(part, 1e-5) for part in parts] + [[running[0]] * 2]
    counts = torch.tensor([40, 100, 0], dtype=torch.int32, device=DEVICE)
    moments = torch.batch_norm_gather_stats_with_counts(
        parts[0], *map(torch.stack, zip(*own, strict=True)), *running, 0.3, 1e-5, counts.float()
    )
    ys = [torch.batch_norm_elemt(part, weight, bias, *moments, 1e-5) for part in parts]
    wishes = True, affine, affine
    sums = [torch.batch_norm_backward_reduce(*pair, *moments, weight, *wishes) for pair in pairs]
    sums = [first + second for first, second in zip(*sums, strict=True) if first is not None]
    slopes = [
        torch.batch_norm_backward_elemt(*pair, *moments, weight, *sums[:2], counts)
        for pair in pairs
    ]
    actual = [torch.cat(ys), *running, torch.cat(slopes), *sums[2:]]

    assert ys[1].is_contiguous(memory_format=torch.channels_last)
    assert (ys[0].dtype, slopes[0].dtype, moments[0].dtype) == (dtype, dtype, torch.float32)
    allowed = 1e-4 if dtype == torch.float32 else 2e-3
    actual = [each.cpu().double() for each in actual]
    torch.testing.assert_close(actual, expected, rtol=allowed, atol=allowed)


def test_moments_of_equal_parts():
    x = values(6, 3)
    own = [torch.batch_norm_stats(part, 0.1) for part in x.to(DEVICE).chunk(2)]
    stacked = map(torch.stack, zip(*own, strict=True))
    mean, inverse = torch.batch_norm_gather_stats(x.to(DEVICE), *stacked, None, None, 0.1, 0.1, 3)
    expected = x.mean(0), (x.var(0, correction=0) + 0.1).rsqrt()
    torch.testing.assert_close((mean.cpu(), inverse.cpu()), expected)


def test_statistics_must_fit_the_channels():
    x = torch.ones(2, 3, device=DEVICE)
    with pytest.raises(RuntimeError, match="one float for each channel"):
        torch.batch_norm_elemt(x, None, None, x[:, 0], x[0], 1e-5)


# ---- Others


def test_fused_dropout_keeps_its_share():
    x = torch.ones(10_000, device=DEVICE, requires_grad=True)
    y, mask = torch._fused_dropout(x, 0.8)
    y.sum().backward()
    assert mask.dtype == torch.uint8
    assert abs(mask.sum().item() - 8000) < 200
    for each in y, x.grad, torch._masked_scale(x, mask, 1.25):
        assert torch.equal(each, mask * 1.25)


def test_transforms_of_halves_have_gradients_and_an_out_form():
    x = values(3, 8, dtype=torch.float16)
    wide, narrow = x.double().requires_grad_(), x.to(DEVICE).requires_grad_()
    for each in wide, narrow:
        torch.view_as_real(torch.fft.rfft(each, norm="ortho"))[:, 1:].sum().backward()
    torch.testing.assert_close(narrow.grad.cpu(), wide.grad.half())
    out = torch.empty(0, dtype=torch.complex32, device=DEVICE)
    torch.fft.rfft(narrow.detach(), out=out)
    expected = torch.view_as_real(torch.fft.rfft(x.double())).half()
    torch.testing.assert_close(torch.view_as_real(out).cpu(), expected)


def test_a_widened_fallback_writes_in_place_and_to_out(fallbacks):
    x = torch.view_as_complex(values(5, 2, dtype=torch.float16))
    expected = torch.view_as_real(x.to(torch.complex64).acos()).half()
    in_place, out = x.to(DEVICE), torch.empty(0, dtype=torch.complex32, device=DEVICE)
    assert torch.acos(in_place, out=out) is out
    in_place.acos_()
    for result in in_place, out:
        assert torch.equal(torch.view_as_real(result).cpu(), expected)
    assert sum(fallbacks().values()) == 2


def test_a_dtype_that_widening_does_not_help_is_named_in_the_error():
    x = torch.ones(2, dtype=torch.float16, device=DEVICE)
    with pytest.raises(NotImplementedError, match="Half"):
        torch.gcd(x, x)


MOVES = [
    lambda x, index: torch.cat([x, x], 1),
    lambda x, index: torch.cat([x, x], out=x.new_empty(0)),
    lambda x, index: torch.stack([x, x.flip(0), x.roll(1)]),
    lambda x, index: x[index],
    lambda x, index: x.index_select(1, index),
    lambda x, index: x.gather(0, index.expand(2, 3)),
    lambda x, index: x.scatter(1, index[None], x[1:2]),
    lambda x, index: x.scatter(1, index[None], 3),
    lambda x, index: x.index_copy(0, index, x),
    lambda x, index: x.index_fill(0, index[:1], 2),
    lambda x, index: x.index_put((index,), x),
    lambda x, index: x.masked_fill(index > 0, 5),
    lambda x, index: x.masked_select(index > 0),
    lambda x, index: torch.where(index > 0, x, x.t()),
]


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.uint16, torch.uint64])
def test_elements_of_any_dtype_can_be_moved(dtype):
    x, index = torch.arange(9.0).view(3, 3), torch.tensor([2, 0, 1])
    for move in MOVES:
        result = move(x.to(dtype).to(DEVICE), index.to(DEVICE))
        assert result.dtype == dtype
        assert torch.equal(result.cpu().float(), move(x, index))


@pytest.mark.parametrize(
    "order", [range(18), range(17, -1, -1), [*range(1, 18, 2), *range(0, 18, 2)]]
)
def test_many_dimensions(order, fallbacks):
    def work(x):
        x = x.permute(*order)
        written = x.clone()
        written[..., 0].add_(1)
        return x.contiguous(), x.half(), written, x.sum(3), torch.zeros_like(x), x.flip(2)

    agrees(work, values(*[2] * 18, dtype=torch.int8).float())


@pytest.mark.parametrize("dtype", [torch.half, torch.cfloat, torch.int16, torch.bool])
def test_deterministic_mode_fills_new_memory_of_any_dtype(dtype):
    def make(x):
        return x.new_empty(3), x.new_empty_strided((2, 3), (1, 2)), x.clone().resize_(4)

    torch.use_deterministic_algorithms(True)
    try:
        agrees(make, torch.ones(2, dtype=dtype))
    finally:
        torch.use_deterministic_algorithms(False)


# ---- Jagged tensors


def jagged(rows):
    offsets = torch.tensor([0, 2, 2, 7, 10], device=rows.device)
    return torch.nested.nested_tensor_from_jagged(rows, offsets)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
@pytest.mark.parametrize("length", [3, 6])
def test_jagged_tensors_are_padded_and_cut(dtype, length):
    def pad(rows):
        return jagged(rows).to_padded_tensor(-7, (4, length, 2, 3))

    agrees(pad, values(10, 2, 3, dtype=dtype), gradients=length > 5)


def test_jagged_tensors_with_no_rows_are_all_padding():
    def pad(rows, offsets):
        return torch.ops.aten._jagged_to_padded_dense_forward(rows, [offsets], [2], 7.0)

    agrees(pad, values(0, 3), torch.zeros(3, dtype=torch.int64))


def test_padded_tensors_become_jagged():
    def pack(padded):
        offsets = [torch.tensor([0, 2, 2, 7, 10], device=padded.device)]
        return torch.ops.aten._padded_dense_to_jagged_forward(padded, offsets)

    agrees(pack, values(4, 5, 3))


@pytest.mark.filterwarnings("ignore")
def test_jagged_attention_trains():
    def attend(rows):
        x = jagged(rows).transpose(1, 2)
        return F.scaled_dot_product_attention(x, x, x).transpose(1, 2).values()

    agrees(attend, values(10, 2, 8), gradients=True, **SUMS)


@pytest.mark.filterwarnings("ignore")
def test_strided_nested_tensors_have_what_attention_needs():
    """Their kernels are the CPU's, so none of these may read memory itself."""

    def work(first, second):
        x = torch.nested.as_nested_tensor([first, second])
        y = torch.ops.aten.div.Scalar(x * x + x.clone(), 2) / first.new_ones(())
        kept = F.dropout(y @ x.transpose(-1, -2), 1e-12).softmax(-1)
        return kept.to(torch.float64).to_padded_tensor(0)

    agrees(work, values(2, 3, 4), values(2, 5, 4), gradients=True, **SUMS)
