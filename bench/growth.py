"""How time and memory grow when an irregular operator gets ten times the elements.

    ANYGPU_DEVICE=vulkan python bench/growth.py [--scale 0.1] [NAME...]

A ratio near 10 is linear growth. A factorization's work grows 32 times.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import anygpu  # noqa: F401
import torch
import torch.nn.functional as F
from torch import Tensor

DEVICE = "anygpu"


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, device=DEVICE)


def places(bound: int, *shape: int) -> Tensor:
    return torch.randint(bound, shape, device=DEVICE)


def scatter_add(index: Tensor, values: Tensor) -> Tensor:
    return torch.zeros_like(values).scatter_add_(0, index, values)


def definite(count: int) -> Tensor:
    side = math.isqrt(count)
    return (x := normal(side, side)) @ x.T + side * torch.eye(side, device=DEVICE)


def sparse(count: int) -> Tensor:
    shape = count // 16, count // 16
    indices = places(shape[0], 2, count)
    return torch.sparse_coo_tensor(indices, normal(count), shape, check_invariants=False).coalesce()


def resize_both(x: Tensor) -> Tensor:
    y = F.interpolate(x.requires_grad_(), scale_factor=2, mode="bilinear")
    return torch.autograd.grad(y, x, y)[0]


# A case is a function, its usual count of elements, and what makes its operands for a count.
CASES: dict[str, tuple[Callable[..., Any], int, Callable[[int], list[Tensor]]]] = {
    "sort": (torch.sort, 1 << 24, lambda n: [normal(n)]),
    "topk": (lambda x: x.topk(16), 1 << 25, lambda n: [normal(4096, n // 4096)]),
    "cumsum": (lambda x: x.cumsum(0), 1 << 25, lambda n: [normal(n)]),
    "mask": (lambda x: x[x > 0], 1 << 24, lambda n: [normal(n)]),
    "scatter_add": (scatter_add, 1 << 24, lambda n: [places(n, n), normal(n)]),
    "scatter_add_at_one_place": (scatter_add, 1 << 24, lambda n: [places(1, n), normal(n)]),
    "fft": (torch.fft.rfft, 1 << 25, lambda n: [normal(n // 2048, 2048)]),
    "fft_of_one_signal": (torch.fft.rfft, 1 << 24, lambda n: [normal(n)]),
    "bilinear_both": (resize_both, 1 << 23, lambda n: [normal(8, 64, n // 65536, 128)]),
    "sparse_product": (torch.sparse.mm, 1 << 21, lambda n: [sparse(n), normal(n // 16, 64)]),
    "small_inverses": (
        torch.linalg.inv,
        1 << 22,
        lambda n: [normal(n // 16, 4, 4) + 9 * torch.eye(4, device=DEVICE)],
    ),
    "cholesky": (torch.linalg.cholesky, 1 << 22, lambda n: [definite(n)]),
    "solve": (torch.linalg.solve, 1 << 22, lambda n: [definite(n), normal(math.isqrt(n), 16)]),
    "qr": (torch.linalg.qr, 1 << 20, lambda n: [definite(n)]),
}


def measure(function: Callable[..., Any], operands: list[Tensor]) -> tuple[float, float]:
    """Return the median ms of five calls after a first, and the most MB that were reserved."""
    torch.anygpu.empty_cache()
    torch.anygpu.reset_peak_memory_stats()
    seconds = []
    for _ in range(6):
        start = time.perf_counter()
        result = function(*operands)
        torch.anygpu.synchronize()
        seconds.append(time.perf_counter() - start)
        del result
    return statistics.median(seconds[1:]) * 1e3, torch.anygpu.max_memory_reserved() / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1, help="of the sizes, for a small GPU")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    print(f"{'':26}{'ms':>10}{'tenfold':>10}{'ratio':>7}{'MB':>10}{'tenfold':>10}{'ratio':>7}")
    for name in arguments.names or CASES:
        function, count, make = CASES[name]
        runs = [measure(function, make(int(count * arguments.scale) * times)) for times in (1, 10)]
        cells = (f"{a:10.2f}{b:10.2f}{b / a:7.1f}" for a, b in zip(*runs, strict=True))
        print(name.ljust(26), *cells, sep="", flush=True)


if __name__ == "__main__":
    main()
