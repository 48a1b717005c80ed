"""nn.DataParallel, whose copies between devices are CUDA's own code."""

from collections.abc import Sequence

import torch
from torch.nn.parallel import comm


def _place(index: int) -> torch.device:
    return torch.device("cpu") if index == -1 else torch.device("anygpu", index)


def _scatter(
    tensor: torch.Tensor, indices: Sequence[int], sizes: Sequence[int] | None, dim: int, _: object
) -> list[torch.Tensor]:
    parts = tensor.split(list(sizes), dim) if sizes else tensor.chunk(len(indices), dim)
    return [part.to(_place(index)) for part, index in zip(parts, indices, strict=False)]


def _gather(tensors: Sequence[torch.Tensor], dim: int, index: int) -> torch.Tensor:
    return torch.cat([tensor.to(_place(index)) for tensor in tensors], dim)


def _broadcast(tensor: torch.Tensor, indices: Sequence[int]) -> list[torch.Tensor]:
    return [tensor.to(_place(index)) for index in indices]


def _broadcast_coalesced(
    tensors: Sequence[torch.Tensor], indices: Sequence[int], _: int
) -> list[list[torch.Tensor]]:
    return [[tensor.to(_place(index)) for tensor in tensors] for index in indices]


def install() -> None:
    for function in (_scatter, _gather, _broadcast, _broadcast_coalesced):
        setattr(torch._C, function.__name__, function)
    comm.nccl.is_available = lambda tensors: False
