"""PyTorch's tensors, to and from the library."""

import ctypes

import torch

# In ag_dtype's order.
DTYPES = [
    torch.bool,
    torch.uint8,
    torch.int32,
    torch.int64,
    torch.float32,
    torch.int8,
    torch.int16,
    torch.float16,
    torch.bfloat16,
    torch.float64,
]


def upload(ag, device, tensor):
    tensor = tensor.detach().contiguous()
    address = ctypes.c_void_p(tensor.data_ptr())
    return ag.from_data(device, DTYPES.index(tensor.dtype), tuple(tensor.shape), address)


def download(ag, tensor):
    shape = ag.shape(tensor)
    result = torch.empty(shape.values[: shape.count], dtype=DTYPES[ag.dtype_of(tensor)])
    ag.read(tensor, ctypes.c_void_p(result.data_ptr()), result.nbytes)
    return result


def take(ag, kept):
    """Read after the tensor's scope has ended, which lets the work before it fuse."""
    result = download(ag, kept)
    ag.release(kept)
    return result


def assert_same_both_ways(ag, device, ours, theirs, inputs):
    """Compare the output and every input's gradient with PyTorch's in float64."""
    exact = [tensor.double().requires_grad_() for tensor in inputs]
    output = theirs(*exact)
    weighting = torch.randn(output.shape)
    expected = [output.detach(), *torch.autograd.grad(output, exact, weighting.double())]
    with ag.scope():
        leaves = [ag.require_grad(upload(ag, device, tensor)) for tensor in inputs]
        result = ours(*leaves)
        ag.backward(ag.sum(ag.mul(result, upload(ag, device, weighting)), (), False))
        kept = [ag.keep(tensor) for tensor in (result, *map(ag.grad, leaves))]
    for tensor, wanted in zip(kept, expected, strict=True):
        allowed = 1e-5 * wanted.abs().max().item()
        torch.testing.assert_close(take(ag, tensor).double(), wanted, rtol=0, atol=allowed)
