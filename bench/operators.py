"""Time operators that the workloads do not reach, on one device.

python bench/operators.py anygpu
"""

import argparse
import importlib
import statistics
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F

Work = Callable[[], object]
BLOCKS, CALLS = 5, 10


def with_gradient(function: Callable[[torch.Tensor], torch.Tensor], operand: torch.Tensor) -> Work:
    operand = operand.clone().requires_grad_()
    seed = torch.ones_like(function(operand))
    return lambda: torch.autograd.grad(function(operand), operand, seed)


def cases(device: str) -> dict[str, Work]:
    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device=device)

    scores, long, rows = normal(8, 50_257), normal(1 << 22), normal(1 << 16, 128)
    images, signals = normal(16, 64, 64, 64), normal(3000, 400)
    grid = normal(16, 64, 64, 2).tanh()
    places = torch.randint(1 << 14, long.shape, device=device)
    owners, table = places[: len(rows)], normal(1 << 14, 128)
    weights, mask, edges = scores.softmax(1), long > 0, normal(4096).sort().values
    return {
        "sort, 8 x 50,257": scores.sort,
        "sort, 4M": long.sort,
        "topk 50, 8 x 50,257": lambda: scores.topk(50),
        "multinomial, 8 x 50,257": lambda: weights.multinomial(1),
        "cumsum, 4M": lambda: long.cumsum(0),
        "nonzero, 4M": mask.nonzero,
        "searchsorted, 4M in 4,096": lambda: torch.searchsorted(edges, long),
        "index_add, 65,536 rows of 128": lambda: table.index_add(0, owners, rows),
        "scatter_add, 4M into 16,384": lambda: table[:, 0].scatter_add(0, places, long),
        "bilinear doubling, both ways": with_gradient(
            lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), images
        ),
        "reflection padding, both ways": with_gradient(
            lambda x: F.pad(x, (1, 1, 1, 1), "reflect"), images
        ),
        "grid_sample, both ways": with_gradient(
            lambda x: F.grid_sample(x, grid, align_corners=False), images
        ),
        "max_pool3d, both ways": with_gradient(lambda x: F.max_pool3d(x, 2), images),
        "rfft, 3,000 x 400": lambda: torch.fft.rfft(signals),
        "lgamma, 4M": long.lgamma,
    }


def milliseconds(work: Work, wait: Callable[[], None]) -> float:
    """The median block's time for one call. The first block warms up."""
    times = []
    for _ in range(BLOCKS + 1):
        started = time.perf_counter()
        for _ in range(CALLS):
            work()
        wait()
        times.append((time.perf_counter() - started) / CALLS * 1e3)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    device = parser.parse_args().device
    if device == "anygpu":
        importlib.import_module(device)
    for name, work in cases(device).items():
        print(f"{name:32} {milliseconds(work, getattr(torch, device).synchronize):8.3f} ms")


if __name__ == "__main__":
    main()
