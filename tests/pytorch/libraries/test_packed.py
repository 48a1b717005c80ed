"""Packed weights. Each decoder gives the same bits as the library that defines its format."""

import copy
import importlib

import gguf
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from diffusers.quantizers.gguf import utils as diffusers_gguf
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

bitsandbytes = pytest.importorskip("bitsandbytes")  # which has no build for an Intel Mac
DEVICE = "anygpu"
DTYPES = [torch.float32, torch.float16, torch.bfloat16]
# Where a block has its float16 factors.
GGUF_FACTORS = {"q4_0": [0], "q8_0": [0], "q4_k": [0, 1], "q5_k": [0, 1], "q6_k": [104]}


def random_bytes(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


def unpack(kind, shape, codes, scales=None, group=0, dtype=torch.float32):
    scales = None if scales is None else scales.to(DEVICE)
    return torch.ops.anygpu.unpack(kind, *shape, codes.to(DEVICE), scales, group, dtype).cpu()


def assert_same_bits(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual.nan_to_num().signbit(), expected.nan_to_num().signbit())


def gguf_weight(kind):
    """Return its format's number, its rows of bytes, and their values."""
    number, factors = gguf.GGMLQuantizationType[kind.upper()], GGUF_FACTORS[kind]
    blocks = random_bytes(5, 3, gguf.GGML_QUANT_SIZES[number][1])
    blocks.view(torch.float16)[..., factors] = (torch.randn(5, 3, len(factors)) / 9).half()
    values = gguf.quants.dequantize(blocks.flatten(1).numpy(), number).astype(np.float32)
    return number, blocks.flatten(1), torch.from_numpy(values)


def extra_bytes(work):
    """Return a result, and what it took from the driver. A tensor that is never made takes none."""
    torch.anygpu.synchronize()
    torch.anygpu.empty_cache()
    before = torch.anygpu.memory_reserved()
    result = work().cpu()
    return result, torch.anygpu.memory_reserved() - before


@pytest.mark.parametrize("kind", GGUF_FACTORS)
def test_gguf(kind):
    _, rows, expected = gguf_weight(kind)
    assert_same_bits(unpack(kind, expected.shape, rows), expected)


def test_comfyuis_table_of_decoders_is_taken_over(tmp_path, monkeypatch):
    (tmp_path / "ComfyUI-GGUF").mkdir()
    (tmp_path / "ComfyUI-GGUF/dequant.py").write_text(
        "dequantize_functions = {12: lambda *arguments: 'their own'}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    number, rows, expected = gguf_weight("q4_k")
    decode = importlib.import_module("ComfyUI-GGUF.dequant").dequantize_functions[number]
    blocks = rows.view(-1, 144)
    assert decode(blocks, 256, 144, torch.float32) == "their own"
    actual = decode(blocks.to(DEVICE), 256, 144, torch.float32)
    assert torch.equal(actual.cpu().view_as(expected), expected)


@pytest.mark.parametrize("kind", GGUF_FACTORS)
def test_diffusers_decodes_gguf_in_one_kernel(kind):
    number, rows, expected = gguf_weight(kind)
    weight = diffusers_gguf.GGUFParameter(rows.to(DEVICE), quant_type=number)
    torch.anygpu.synchronize()
    before = torch.anygpu.stats()["kernels"]
    actual = diffusers_gguf.dequantize_gguf_tensor(weight).cpu()
    assert torch.anygpu.stats()["kernels"] == before + 1
    assert_same_bits(actual, expected.half())


@pytest.mark.parametrize("kind", ["float8_e4m3fn", "float8_e5m2", "int8"])
def test_every_byte(kind):
    codes = torch.arange(256, dtype=torch.uint8).view(getattr(torch, kind)).view(2, 128)
    scales = torch.tensor([[0.3], [1.7]])
    assert_same_bits(unpack(kind, (2, 128), codes, scales, 128), codes.float() * scales)


def test_mxfp4():
    codes, scales = random_bytes(1, 6, 4, 16), torch.randint(100, 150, (1, 6, 4), dtype=torch.uint8)
    expected = convert_moe_packed_tensors(codes, scales, dtype=torch.float32)[0].T
    assert_same_bits(unpack("mxfp4", (6, 128), codes, scales, 32), expected)


def test_int4_is_what_atens_product_takes():
    codes, pairs = (
        torch.randint(16, (16, 64), dtype=torch.int32),
        torch.randn(2, 16, 2).half().float(),
    )
    packed = torch._convert_weight_to_int4pack_for_cpu(codes, 2)
    expected = torch._weight_int4pack_mm_for_cpu(torch.eye(64), packed, 32, pairs).T
    nibbles = (codes[:, ::2] << 4 | codes[:, 1::2]).to(torch.uint8)
    actual = unpack("int4", (16, 64), nibbles, pairs.transpose(0, 1), 32)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("kind", ["nf4", "fp4"])
@pytest.mark.parametrize("shape", [(7, 104), (3, 35)], ids=["octets", "ragged"])
def test_bitsandbytes_dequantizes(kind, dtype, shape):
    count = shape[0] * shape[1]
    codes, scales = random_bytes((count + 1) // 2, 1), torch.rand(-(-count // 64)) + 0.1
    table = bitsandbytes.functional.get_4bit_type(kind, device="cpu")
    values = table[torch.cat([codes >> 4, codes & 15], 1).flatten()[:count].long()]
    expected = (values * scales.repeat_interleave(64)[:count]).view(shape).to(dtype)
    actual = torch.ops.bitsandbytes.dequantize_4bit(
        codes.to(DEVICE), scales.to(DEVICE), 64, kind, shape, dtype
    )
    assert_same_bits(actual.cpu(), expected)


@pytest.mark.parametrize(
    ("rows", "columns", "nested", "storage"),
    [(1, 256, True, torch.uint8), (40, 256, False, torch.bfloat16), (3, 100, True, torch.uint8)],
)
def test_a_4_bit_layer_and_its_gradients(rows, columns, nested, storage):
    options = {"compress_statistics": nested, "quant_type": "nf4", "quant_storage": storage}
    layer = bitsandbytes.nn.Linear4bit(columns, 48, compute_dtype=torch.float32, **options).to(
        "cpu"
    )
    inputs, gradient = torch.randn(2, rows, columns), torch.randn(2, rows, 48)
    results = []
    for device in ("cpu", DEVICE):
        own, x = copy.deepcopy(layer).to(device), inputs.clone().to(device).requires_grad_()
        y = own(x)
        y.backward(gradient.to(device))
        with torch.no_grad():
            results.append([value.cpu() for value in (y, x.grad, own.bias.grad, own(x))])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


def test_a_token_makes_no_copy_of_the_weight():
    codes, scales = random_bytes(1 << 23, 1).to(DEVICE), torch.rand(1 << 18).to(DEVICE)
    token = torch.randn(1, 4096).to(DEVICE)
    product = torch.ops.bitsandbytes.gemm_4bit
    assert extra_bytes(lambda: product(token, codes, (4096, 4096), scales, 64, "nf4"))[1] < 1 << 24


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("stored", [torch.int8, torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
def test_a_cast_that_feeds_a_product_is_not_stored(stored, dtype):
    weight, token = (torch.randn(16384, 1024) * 9).to(stored), torch.randn(2, 1024).to(dtype)
    ours, x = weight.to(DEVICE), token.to(DEVICE)
    expected = (token.double() @ weight.double().T).to(dtype)
    for product in (lambda: F.linear(x, ours.to(dtype)), lambda: x.mm(ours.T.to(dtype))):
        actual, extra = extra_bytes(product)
        assert extra < weight.numel()
        torch.testing.assert_close(actual, expected, rtol=torch.finfo(dtype).eps, atol=1e-3)
    assert extra_bytes(lambda: ours.to(dtype))[1] > weight.numel()


def test_float8_is_moved_and_indexed():
    weight, rows = torch.randn(6, 8).to(torch.float8_e4m3fn), torch.tensor([4, 0, 4])
    ours = weight.to(DEVICE)
    pieces = ours[rows.to(DEVICE)], ours.index_select(0, rows.to(DEVICE)), ours.T.contiguous().T
    expected = torch.cat([weight.float()[rows], weight.float()[rows], weight.float()])
    assert torch.equal(torch.cat(pieces).cpu().float(), expected)


@pytest.mark.parametrize("by_lines", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_scaled_product_of_float8(by_lines, dtype):
    left, right = (torch.randn(n, 64).to(torch.float8_e4m3fn) for n in (16, 32))
    scales = [torch.rand(size if by_lines else ()) + 0.5 for size in ((16, 1), (1, 32))]
    bias = torch.randn(32).to(dtype)
    expected = left.double() @ right.double().T * scales[0] * scales[1] + bias
    left, right, bias, *scales = (x.to(DEVICE) for x in (left, right, bias, *scales))
    actual = torch._scaled_mm(left, right.T, *scales, bias, out_dtype=dtype)
    torch.testing.assert_close(actual.cpu(), expected.to(dtype))


def test_a_float8_result_saturates_as_on_cuda():
    ones, scale = torch.ones(16, 32).to(torch.float8_e4m3fn).to(DEVICE), torch.tensor(50.0)
    actual = torch._scaled_mm(ones, ones.T, scale.to(DEVICE), scale.to(DEVICE))
    assert actual.cpu().float().unique().tolist() == [448]


# Words of what PyTorch 2.11 packs on an H200. Checkpoints keep that layout.
CUDAS_WORDS = {
    2: [490783376, 1653990834, 132782036, 1367655312, -1007273465, -1209687682, -923356529],
    4: [490783376, 132786405, 1653990834, -1579913926, 688654035, -1866245079, -923356529],
    8: [490783376, 132786405, -1579909557, 1552894487, -1298855980, 490792114, -923356529],
}


@pytest.mark.parametrize("inner_tiles", CUDAS_WORDS)
def test_int4_is_packed_as_on_cuda(inner_tiles):
    nibbles = (torch.arange(16 * 128) * 37 % 251).byte().view(16, 128)
    tiles = torch._convert_weight_to_int4pack(nibbles.to(DEVICE), inner_tiles).cpu()
    assert tiles.shape == (2, 16 // inner_tiles, 32, inner_tiles // 2)
    assert tiles.flatten()[[0, 1, 2, 5, 77, 300, 511]].tolist() == CUDAS_WORDS[inner_tiles]


@pytest.mark.parametrize("inner_tiles", [2, 4, 8])
def test_atens_int4_product(inner_tiles):
    codes, pairs = torch.randint(16, (16, 256), dtype=torch.int32), torch.randn(4, 16, 2) / 9
    x = torch.randn(3, 256)
    packed = torch._convert_weight_to_int4pack_for_cpu(codes, inner_tiles)
    expected = torch._weight_int4pack_mm_for_cpu(x, packed, 64, pairs)
    nibbles = (codes[:, ::2] << 4 | codes[:, 1::2]).to(torch.uint8)
    tiles = torch._convert_weight_to_int4pack(nibbles.to(DEVICE), inner_tiles)
    actual = torch._weight_int4pack_mm(x.to(DEVICE), tiles, 64, pairs.to(DEVICE))
    torch.testing.assert_close(actual.cpu(), expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_atens_int8_product(dtype):
    operands = (
        torch.randn(3, 160).to(dtype),
        random_bytes(24, 160).view(torch.int8),
        (torch.rand(24) / 99).to(dtype),
    )
    actual = torch._weight_int8pack_mm(*(operand.to(DEVICE) for operand in operands))
    tolerance = 1e-5 if dtype == torch.float32 else 2e-2
    expected = torch._weight_int8pack_mm(*operands)
    torch.testing.assert_close(actual.cpu(), expected, rtol=tolerance, atol=tolerance)


def test_a_weight_that_does_not_fit_is_refused_with_the_cause():
    with pytest.raises(RuntimeError, match="need 4 floats as scales, not 3"):
        unpack("nf4", (2, 128), random_bytes(128), torch.ones(3), 64)
    with pytest.raises(RuntimeError, match="'nf3' is not a format"):
        unpack("nf3", (2, 128), random_bytes(128), torch.ones(4), 64)


@pytest.mark.parametrize("depth", [0, 8, 1100])
def test_a_product_of_int8_matrices_is_exact(depth):
    left, right = random_bytes(20, depth).view(torch.int8), random_bytes(24, depth).view(torch.int8)
    left[0], right[0] = 127, -127  # whose sum is odd, and past 2^24
    left[0, :1] = 2
    actual = torch._int_mm(left.to(DEVICE), right.to(DEVICE).T)
    assert torch.equal(actual.cpu(), left.int() @ right.int().T)


@pytest.mark.parametrize("name", ["PagedAdamW8bit", "Lion8bit"])
def test_an_8_bit_optimizer_follows_the_cpu(name):
    start, gradients = torch.randn(40, 130), torch.randn(3, 40, 130)
    steps = []
    for device in ("cpu", DEVICE):
        weight = start.clone().to(device).requires_grad_()
        optimizer = getattr(bitsandbytes.optim, name)([weight], lr=0.01)
        for gradient in gradients:
            weight.grad = gradient.to(device)
            optimizer.step()
        assert optimizer.state[weight]["state1"].dtype == torch.uint8
        steps.append(weight.detach().cpu() - start)
    # A state that is near the midpoint of two codes may take either.
    assert (steps[1] - steps[0]).norm() < 0.02 * steps[0].norm()


def test_dequantizing_into_a_given_tensor():
    codes, state = bitsandbytes.functional.quantize_4bit(torch.randn(4, 64).to(DEVICE))
    out = torch.empty(4, 64, device=DEVICE)
    bitsandbytes.functional.dequantize_4bit(codes, state, out=out)
    assert torch.equal(out, bitsandbytes.functional.dequantize_4bit(codes, state))
