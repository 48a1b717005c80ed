"""Print PyTorch's CUDA rates as JSON, under the keys and by the method of speed.c.

The object is empty if PyTorch has no CUDA device.
"""

import json
import statistics
import time
from collections.abc import Callable

import torch

BLOCKS = 5
BLOCK_SECONDS = 0.3
MATMUL_SIDE = 4096
COPY_SIDE = 10000


def time_block(work: Callable[[], object], calls: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def seconds_per_call(operator: Callable[..., object], side: int) -> float:
    # Random data: a GPU multiplies zeros faster, because they draw less power.
    first, second = (torch.randn(side, side, device="cuda") for _ in range(2))

    def work() -> object:
        return operator(first, second)

    time_block(work, 1)
    calls = 1
    while time_block(work, calls) * calls < BLOCK_SECONDS / 2:
        calls *= 2
    return statistics.median(time_block(work, calls) for _ in range(BLOCKS))


def rates() -> dict[str, float]:
    torch.set_float32_matmul_precision("highest")  # no TF32
    teraflop = 2 * MATMUL_SIDE**3 / 1e12
    gigabytes = 2 * COPY_SIDE**2 * 4 / 1e9  # read plus written
    return {
        "matmul_teraflops": teraflop / seconds_per_call(torch.matmul, MATMUL_SIDE),
        "copy_gigabytes_per_second": gigabytes / seconds_per_call(torch.Tensor.copy_, COPY_SIDE),
    }


if __name__ == "__main__":
    print(json.dumps(rates() if torch.cuda.is_available() else {}))
