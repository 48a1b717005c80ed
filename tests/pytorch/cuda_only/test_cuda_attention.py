"""CUDA's fused attentions, called by name or chosen by a setting. The oracle is the formula."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from databases import moved
from oracle import DEVICE, agrees, values
from torch.nn.attention import SDPBackend, sdpa_kernel, varlen
from torch.testing._internal.common_methods_invocations import op_db

aten = torch.ops.aten
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}
FUSED = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION]
QUERY_STARTS, KEY_STARTS = [0, 3, 3, 70, 75, 140], [0, 9, 12, 60, 60, 150]
since_2_16 = pytest.mark.skipif(torch.__version__ < "2.16", reason="this PyTorch lacks it")


def on_device(starts):
    return torch.tensor(starts, dtype=torch.int32, device=DEVICE)


def sight(query_starts, key_starts, behind=-1, ahead=-1, aligns_ends=True, counts=None):
    """Whether each query sees each key."""
    seen = torch.zeros(query_starts[-1], key_starts[-1], dtype=torch.bool)
    for number, (first, end) in enumerate(itertools.pairwise(query_starts)):
        first_key, end_key = key_starts[number : number + 2]
        end_key = first_key + counts[number] if counts else end_key
        block = torch.ones(end - first, end_key - first_key, dtype=torch.bool)
        diagonal = block.size(1) - block.size(0) if aligns_ends else 0
        block = block.tril(diagonal + ahead) if ahead >= 0 else block
        block = block.triu(diagonal - behind) if behind >= 0 else block
        seen[first:end, first_key:end_key] = block
    return seen


def formula(query, key, value, seen, bias=0, scale=None, kept=1):
    """Of [..., length, heads, width]. Returns the result, and the logarithms of the totals."""
    sharers = query.size(-2) // key.size(-2)
    key, value = (x.repeat_interleave(sharers, -2) for x in (key, value))
    scores = torch.einsum("...qhw,...khw->...hqk", query, key) * (scale or query.size(-1) ** -0.5)
    scores = (scores + bias).masked_fill(~seen, -math.inf)
    weights = scores.masked_fill(~seen.any(-1, keepdim=True), 0).softmax(-1) * seen * kept
    return torch.einsum("...hqk,...khw->...qhw", weights, value), scores.logsumexp(-1)


def compare(ours, exact, *operands):
    """Both give a result and its logarithms. The result's gradients are compared too."""
    outcomes = []
    for function, place in (ours, DEVICE), (exact, torch.float64):
        leaves = [x.to(place).requires_grad_() for x in operands]
        result, logarithms = function(*leaves)
        seed = torch.linspace(-1, 1, result.numel()).view(result.shape).to(operands[0].dtype)
        found = [result, logarithms, *torch.autograd.grad(result, leaves, seed.to(place))]
        outcomes.append([x.detach().cpu().double() for x in found])
    allowed = TOLERANCES[operands[0].dtype]
    torch.testing.assert_close(*outcomes, rtol=allowed, atol=allowed)


def packed(dtype=torch.float32, shared_heads=2):
    sizes = (QUERY_STARTS[-1], 4), (KEY_STARTS[-1], shared_heads), (KEY_STARTS[-1], shared_heads)
    return [values(*size, 8, dtype=dtype) for size in sizes]


def batched(queries=5, keys=37):
    return values(2, queries, 2, 8), values(2, keys, 2, 8), values(2, keys, 2, 8)


@pytest.mark.parametrize(
    ("dtype", "window"),
    [
        *((torch.float32, window) for window in [(-1, -1), (-1, 0), (7, 0), (0, 3), (5, -1)]),
        (torch.float16, (-1, 0)),
        (torch.bfloat16, (-1, -1)),
    ],
)
def test_packed_sequences(dtype, window):
    """One sequence has no queries, one no keys, and one more queries than keys."""

    def ours(*operands):
        starts = on_device(QUERY_STARTS), on_device(KEY_STARTS)
        wish = varlen.AuxRequest(lse=True)
        return varlen.varlen_attn(*operands, *starts, 67, 90, window_size=window, return_aux=wish)

    seen = sight(QUERY_STARTS, KEY_STARTS, *window)
    compare(ours, lambda *operands: formula(*operands, seen), *packed(dtype, shared_heads=4))


@pytest.mark.parametrize("causal", [False, True])
def test_packed_sequences_by_each_name(causal):
    starts = on_device(QUERY_STARTS), on_device(KEY_STARTS)

    def flash(*operands):
        return aten._flash_attention_forward(*operands, *starts, 67, 90, 0.0, causal, False)[:2]

    def cudnn(*operands):
        return aten._cudnn_attention_forward(*operands, None, *starts, 67, 90, True, 0.0, causal)[
            :2
        ]

    def efficient(*operands):
        result, rows, *_ = aten._efficient_attention_forward(
            *(x[None] for x in operands), None, *starts, 67, 90, 0.0, int(causal), True
        )
        assert rows.shape == (5, 4, 96)
        lengths = torch.tensor(QUERY_STARTS).diff().tolist()
        return result[0], torch.cat([row[:, :n] for row, n in zip(rows, lengths, strict=True)], 1)

    for ours in flash, cudnn, efficient:
        seen = sight(QUERY_STARTS, KEY_STARTS, -1, 0 if causal else -1, ours is flash)
        compare(ours, lambda *operands, seen=seen: formula(*operands, seen), *packed())


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("family", ["flash", "efficient", "cudnn"])
def test_the_operators_behind_the_function(family, causal):
    """Only flash attention aligns a causal mask with the last key."""

    def ours(*operands):
        operator = getattr(aten, f"_scaled_dot_product_{family}_attention")
        rest = () if family == "flash" else (None, True)
        heads_first = (x.transpose(1, 2) for x in operands)
        result, logarithms, *_ = operator(*heads_first, *rest, is_causal=causal, scale=0.3)
        shapes = {"flash": (2, 2, 5), "efficient": (2, 2, 32), "cudnn": (2, 2, 5, 1)}
        assert logarithms.shape == shapes[family]
        return result.transpose(1, 2), logarithms.flatten(2)[..., :5]

    seen = sight([0, 5], [0, 37], -1, 0 if causal else -1, family == "flash")
    compare(ours, lambda *operands: formula(*operands, seen, scale=0.3), *batched())


@pytest.mark.parametrize("mask_type", [0, 1, 2])
def test_the_gradient_of_a_bias_under_dropout(mask_type):
    """With equal scores and values that are the identity, the result shows what dropout kept."""

    def ours(*operands):
        torch.manual_seed(1)
        result, logarithms, *_ = aten._efficient_attention_forward(
            *operands, None, None, None, None, 0.25, mask_type, True
        )
        return result, logarithms[..., :5]

    query, key, value = batched(5, 8)
    identity = torch.eye(8)[None, :, None].expand(2, 8, 2, 8)
    shown = ours(*(x.to(DEVICE) for x in (query * 0, key, identity)), None)[0]
    kept = (shown.cpu().transpose(1, 2) > 0) / 0.75
    seen = sight([0, 5], [0, 8], -1, 0 if mask_type else -1, mask_type == 2)
    assert 0.5 < kept[..., seen].bool().float().mean() < 0.95

    def exact(query, key, value, bias):
        return formula(query, key, value, seen, bias, kept=kept)

    compare(ours, exact, query, key, value, values(2, 2, 5, 8))


def test_the_window_of_efficient_attention_counts_the_diagonal():
    operands = batched()
    result = aten._efficient_attention_forward(
        *(x.to(DEVICE) for x in operands), None, None, None, None, None, 0.0, 2, window_size=3
    )[0]
    torch.testing.assert_close(result.cpu(), formula(*operands, sight([0, 5], [0, 37], 2, 0))[0])


def test_a_cache_may_hold_anything_past_its_counts():
    query_starts, key_starts, counts = [0, 1, 3], [0, 40, 80], [17, 33]
    query, key, value = values(3, 2, 8), values(80, 2, 8), values(80, 2, 8)
    seen = sight(query_starts, key_starts, -1, 0, counts=counts)
    expected = formula(query, key, value, seen)[0]
    key[~seen.any(0)] = value[~seen.any(0)] = math.nan
    result = aten._flash_attention_forward(
        *(x.to(DEVICE) for x in (query, key, value)), on_device(query_starts),
        on_device(key_starts), 2, 40, 0.0, True, False, seqused_k=on_device(counts),
    )[0]  # fmt: skip
    torch.testing.assert_close(result.cpu(), expected)


def test_counts_of_keys_in_a_batch():
    operands, counts = batched(), [9, 30]
    result = aten._flash_attention_forward(
        *(x.to(DEVICE) for x in operands), None, None, 5, 37, 0.0, True, False,
        seqused_k=on_device(counts),
    )[0]  # fmt: skip
    seen = torch.stack([sight([0, 5], [0, 37], -1, 0, counts=[count]) for count in counts])
    torch.testing.assert_close(result.cpu(), formula(*operands, seen[:, None])[0])


@since_2_16
def test_a_paged_cache():
    table, counts = [[3, 0, -1], [4, 1, 2]], [5, 11]
    query, keys, pool = values(3, 4, 8), values(5, 4, 2, 8), values(5, 4, 2, 8)
    seen = sight([0, 1, 3], [0, 12, 24], counts=counts)
    expected = formula(query, *(x[torch.tensor(table)].flatten(0, 2) for x in (keys, pool)), seen)
    arguments = *(x.to(DEVICE) for x in (query, keys, pool)), on_device([0, 1, 3]), None, 2, 12
    options = {"seqused_k": on_device(counts), "block_table": on_device(table), "enable_gqa": True}
    out = torch.empty(3, 4, 8, device=DEVICE)
    varlen.varlen_attn_out(out, *arguments, **options)
    for result in out, varlen.varlen_attn(*arguments, **options):
        torch.testing.assert_close(result.cpu(), expected[0])


@since_2_16
def test_the_gradient_of_the_logarithms():
    operands = [x.requires_grad_() for x in batched()]
    seeds = values(2, 5, 2, 8), values(2, 2, 5)
    expected = torch.autograd.grad(formula(*operands, sight([0, 5], [0, 37])), operands, seeds)
    given, none = [x.detach().to(DEVICE) for x in operands], torch.empty(0, device=DEVICE)
    forward = aten._flash_attention_forward(*given, None, None, 5, 37, 0.0, False, False)
    actual = aten._flash_attention_backward(
        seeds[0].to(DEVICE), *given, *forward[:2], none, none, 5, 37, 0.0, False, *forward[2:4],
        grad_logsumexp=seeds[1].to(DEVICE),
    )  # fmt: skip
    torch.testing.assert_close([x.cpu() for x in actual], list(expected), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        pytest.param(op, dtype, id=f"{op.name}-{dtype}", marks=pytest.mark.slow)
        for op in op_db
        if op.name.endswith(("_flash_attention_forward", "_efficient_attention_forward"))
        for dtype in sorted(op.supported_dtypes("cuda"), key=str)
    ],
)
def test_the_samples_of_op_db(op, dtype):
    for sample in op.sample_inputs("cpu", dtype):
        options = sample.kwargs | {"dropout_p": 0.0}
        operands = [sample.input, *sample.args]
        result = op(*moved(operands, DEVICE), **moved(options, DEVICE))[0]
        starts = [
            [0, x.size(1)] if options.get(name) is None else options[name].tolist()
            for name, x in zip(("cu_seqlens_q", "cu_seqlens_k"), operands, strict=False)
        ]
        mask_type = options.get("custom_mask_type", 2 * options.get("is_causal", 0))
        seen = sight(*starts, -1, 0 if mask_type else -1, mask_type == 2)
        seen = F.pad(seen, (0, operands[1].size(1) - seen.size(1)))
        seen = F.pad(seen, (0, 0, 0, operands[0].size(1) - seen.size(0)))
        bias = 0 if options.get("bias") is None else options["bias"].double()
        expected = formula(*(x.double() for x in operands), seen, bias, options["scale"])[0]
        allowed = TOLERANCES[dtype]
        torch.testing.assert_close(result.cpu().double(), expected, rtol=allowed, atol=allowed)


@pytest.mark.parametrize("starts", [[0, 5, 3, 8], [0, 3, 5, 9], [-1, 3, 5, 8]])
def test_bad_starts_are_reported(starts):
    x = torch.ones(8, 2, 8, device=DEVICE)
    with pytest.raises(RuntimeError, match="out of order or out of range"):
        varlen.varlen_attn(x, x, x, on_device(starts), on_device(starts), 8, 8).cpu()


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        (lambda x: {"key": x[..., :4]}, "do not fit together"),
        (lambda x: {"key": x.cpu()}, "same device"),
        (lambda x: {"value": x.half()}, "must be all float32"),
        (lambda x: {"cum_seq_k": None}, "go together"),
        (lambda x: {"cum_seq_k": on_device([0, 8])}, "as many sequences"),
        (lambda x: {"dropout_p": 2.0}, "from 0 to 1"),
        (lambda x: {"alibi_slopes": x[0, :, 0]}, "alibi_slopes is not supported"),
        (lambda x: {"seqused_k": on_device([4, 5])}, "does not fit its sequence"),
    ],
)
def test_bad_arguments_are_reported(changes, complaint):
    x, starts = torch.ones(8, 2, 8, device=DEVICE), on_device([0, 3, 8])
    arguments = {"query": x, "key": x, "value": x, "cum_seq_q": starts, "cum_seq_k": starts}
    arguments |= {"max_q": 5, "max_k": 5, "dropout_p": 0.0}
    arguments |= {"is_causal": False, "return_debug_mask": False} | changes(x)
    with pytest.raises(RuntimeError, match=complaint):
        aten._flash_attention_forward(**arguments)[0].cpu()


# ---- The choice that scaled_dot_product_attention makes


def is_fused(dtype=torch.float16, width=8, **options):
    x = torch.ones(1, 2, 4, width, dtype=dtype, device=DEVICE, requires_grad=True)
    return "Overrideable" in F.scaled_dot_product_attention(x, x, x, **options).grad_fn.name()


@pytest.mark.parametrize("backend", FUSED)
@pytest.mark.parametrize("others", [[], [SDPBackend.MATH]])
def test_each_fused_back_end_is_ours(backend, others):
    with sdpa_kernel([backend, *others]):
        assert is_fused()


def test_the_composition_can_be_asked_for():
    assert is_fused()
    with sdpa_kernel(SDPBackend.MATH):
        assert not is_fused()
    with sdpa_kernel([SDPBackend.MATH, *FUSED], set_priority=True):
        assert not is_fused()
    with sdpa_kernel([SDPBackend.MATH, SDPBackend.CUDNN_ATTENTION, SDPBackend.OVERRIDEABLE]):
        assert not is_fused(torch.float32)


def test_a_wish_that_cannot_be_met_is_told():
    with sdpa_kernel(FUSED), pytest.warns(UserWarning, match="stores its scores.*float"):
        assert not is_fused(torch.float64)


def test_wide_heads_are_fused():
    assert is_fused(width=512)


def test_a_learnt_mask_is_fused_on_request():
    def attend(query, key, value, mask):
        with sdpa_kernel(FUSED if query.device.type == DEVICE else SDPBackend.MATH):
            result = F.scaled_dot_product_attention(query, key, value, mask, enable_gqa=True)
        assert query.is_cpu or "Overrideable" in result.grad_fn.name()
        return result

    operands = values(2, 4, 5, 8), values(2, 2, 7, 8), values(2, 2, 7, 8), values(4, 5, 7)
    agrees(attend, *operands, gradients=True, rtol=1e-4, atol=1e-4)
