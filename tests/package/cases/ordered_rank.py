"""One of two ranks under torchrun, which starts collectives before earlier ones have ended.

Gloo on the CPU says what each should give, when it runs them one at a time.
"""

import itertools
import sys
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

dist.init_process_group("nccl", timeout=timedelta(seconds=60))
rank, peer, side = dist.get_rank(), 1 - dist.get_rank(), dist.new_group()
Step = Callable[[torch.Tensor], Any]


def start(device: str) -> torch.Tensor:
    return (torch.arange(1.0, 9) + 10 * rank).to(device)


def pass_on(x: torch.Tensor, sender: int) -> Any:
    return dist.isend(x[1:4], peer) if rank == sender else dist.irecv(x[2:7], peer)


def columns(x: torch.Tensor) -> list[torch.Tensor]:
    return [x[0::2], x[1::2]]


STEPS: dict[str, Step] = {
    "sum": lambda x: dist.all_reduce(x, async_op=True),
    "sum elsewhere": lambda x: dist.all_reduce(x[3:6], group=side, async_op=True),
    "broadcast bytes": lambda x: dist.broadcast(x.view(torch.uint8)[8:], 1, async_op=True),
    "gather": lambda x: dist.all_gather_into_tensor(x[:4], x[5:7], async_op=True),
    "gather columns": lambda x: dist.all_gather(columns(x), x[4:], async_op=True),
    "reduce and scatter": lambda x: dist.reduce_scatter_tensor(x[5:], x[:6], async_op=True),
    "swap halves": lambda x: dist.all_to_all_single(x[4:], x[:4], async_op=True),
    "to rank 1": lambda x: pass_on(x, 0),
    "to rank 0": lambda x: pass_on(x, 1),
}


def chains() -> None:
    for names in itertools.product(STEPS, repeat=2):
        expected, found = start("cpu"), start("cuda")
        for name in names:
            STEPS[name](expected).wait()
        for work in reversed([STEPS[name](found) for name in names]):
            work.wait()
        assert found.tolist() == expected.tolist(), names


def a_wait_covers_the_earlier() -> None:
    share, total = start("cuda")[:4], start("cuda")
    dist.reduce_scatter_tensor(share, start("cuda"), async_op=True)
    dist.all_reduce(total)
    assert share.tolist() == total.chunk(2)[rank].tolist()
    assert total.tolist() == [2 * value + 10 for value in range(1, 9)]


def unrelated_memory_holds_nothing_up() -> None:
    """Rank 1 joins nothing until rank 0 has started it all."""
    x = start("cuda")
    if rank == 1:
        dist.barrier(side)
    works = [dist.all_reduce(part, async_op=True) for part in columns(x[:4])]
    works += [dist.irecv(x[4::2], peer), dist.irecv(x[4::2], peer), dist.isend(x[5::2], peer)]
    works.append(dist.isend(x[5::2] * 2, peer))
    if rank == 0:
        assert not any(work.is_completed() for work in works)
        dist.barrier(side)
    for work in reversed(works):
        work.wait()
    own, other = start("cpu").tolist(), (start("cpu") + 10 * (peer - rank)).tolist()
    assert x.tolist() == [12, 14, 16, 18, 2 * other[5], own[5], 2 * other[7], own[7]]


def a_batch_swaps_in_place() -> None:
    x = start("cuda")
    receive, send = dist.batch_isend_irecv(
        [dist.P2POp(f, x, peer) for f in (dist.irecv, dist.isend)]
    )
    receive.wait()
    assert x.tolist() == [value + 10 * peer for value in range(1, 9)]
    send.wait()


def short_messages() -> None:
    def scatter(x: torch.Tensor) -> None:
        dist.scatter(x if rank else x[:2], None if rank else [-x[:2], -x[2:4]])

    steps: list[Step] = [
        lambda x: dist.recv(x, 0) if rank else dist.send(x[:3], 1),
        lambda x: dist.recv(x) if rank else dist.send(x[:3], 1),
        lambda x: dist.all_to_all_single(x, -x[:3], [[1, 7], [6, 2]][rank], [1, 2]),
        scatter,
    ]
    for step in steps:
        expected, found = start("cpu"), start("cuda")
        step(expected)
        step(found)
        assert found.tolist() == expected.tolist()


def a_complete_receive_has_delivered() -> None:
    x = torch.full((1 << 22,), float(rank), device="cuda")
    work = dist.irecv(x, 1) if rank == 0 else dist.isend(x, 0)
    waiter = threading.Thread(target=work.wait)
    waiter.start()
    while not work.is_completed():
        pass
    assert x[-1].item() == 1
    waiter.join()
    x.zero_()
    work.wait()
    assert x[-1].item() == 0


def answers_of(work: Any) -> list[object]:
    def answer(ask: Callable[[], object]) -> object:
        try:
            return repr(ask())
        except (RuntimeError, TypeError) as error:
            return type(error)

    def future_has_value() -> bool:
        return work.get_future().wait() is not None

    asks = [work.wait, work.is_completed, work.is_success, work.exception, future_has_value]
    return [answer(ask) for ask in asks]


def failures() -> None:
    def polled(work: Any) -> Any:
        while not work.is_completed():
            pass
        return work

    steps: list[Step] = [
        lambda x: polled(dist.all_reduce(x, async_op=True)),
        lambda x: polled(dist.all_reduce(x, dist.ReduceOp.BAND, async_op=True)),
    ]
    for step, succeeds in zip(steps, [True, False], strict=True):
        expected, found = start("cpu"), start("cuda")
        ours, theirs = step(found), step(expected)
        assert ours.is_success() == theirs.is_success() == succeeds
        assert answers_of(ours) == answers_of(theirs)
        assert found.tolist() == expected.tolist()

    answers = []
    for device in ["cpu", "cuda"]:
        group = dist.new_group()
        if rank == 0:
            unanswered = dist.irecv(start(device), 1, group)
            try:
                unanswered.wait(timedelta(milliseconds=10))
            except RuntimeError:
                answers.append((unanswered.is_completed(), unanswered.is_success()))
        dist.barrier()
    assert answers == ([] if rank else [(True, False)] * 2)


for check in (
    chains,
    a_wait_covers_the_earlier,
    unrelated_memory_holds_nothing_up,
    a_batch_swaps_in_place,
    short_messages,
    a_complete_receive_has_delivered,
    failures,
):
    check()
    sys.stdout.write(f"{check.__name__}\n")
dist.barrier()
dist.destroy_process_group()
