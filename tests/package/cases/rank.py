"""One of two ranks under torchrun. It prints what it has checked."""

import copy
import os
import signal
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("nccl")
rank = dist.get_rank()


def numbers(*values):
    return torch.tensor(values, dtype=torch.float32, device="cuda")


def collectives():
    total, largest, sent = numbers(1, rank), numbers(rank), numbers(7 + rank)
    dist.all_reduce(total)
    dist.all_reduce(largest, dist.ReduceOp.MAX, async_op=True).wait(timedelta(minutes=1))
    dist.broadcast(sent, 1)
    parts, whole, share = [numbers(0), numbers(0)], numbers([0], [0]), numbers(0)
    dist.all_gather(parts, numbers(rank + 3))
    dist.all_gather_into_tensor(whole, numbers(rank + 5))
    dist.reduce_scatter_tensor(share, numbers(1, 2))
    received = numbers(0)
    for work in [dist.irecv(received, 1 - rank), dist.isend(numbers(rank), 1 - rank)]:
        work.wait()
    strided = numbers([0, 1], [2, 3]).t() if rank else numbers([4, 5], [6, 7])
    dist.broadcast(strided, 0)
    assert strided.tolist() == [[4, 5], [6, 7]]
    assert (dist.recv(numbers(0)) == 1) if rank == 0 else dist.send(numbers(0), 0) is None
    objects = [None, None]
    dist.all_gather_object(objects, f"rank {rank}")
    dist.barrier()
    found = torch.cat([total, largest, sent, *parts, whole[:, 0], share, received]).tolist()
    assert found == [2, 1, 1, 8, 3, 4, 5, 6, 2 + 2 * rank, 1 - rank], found
    assert objects == ["rank 0", "rank 1"]


def new_model(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 16), nn.Linear(16, 1))


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for batch in batches:
        optimizer.zero_grad()
        model(batch.cuda()).square().mean().backward()
        optimizer.step()
    return list(model.parameters())


def same_weights_as_one_process():
    alone = new_model(0).cuda()
    batches = torch.randn(4, 6, 8)
    shared = DistributedDataParallel(new_model(rank).cuda(), [torch.cuda.current_device()])
    torch.testing.assert_close(train(shared, batches.chunk(2, 1)[rank]), train(alone, batches))


def exchange_overlaps_backward():
    """Rank 1 joins no exchange until rank 0 has gone on to its earliest layer."""
    model, side, events = new_model(0).cuda(), dist.new_group(), []
    shared = DistributedDataParallel(copy.deepcopy(model), bucket_cap_mb=1e-4)
    train(shared, torch.randn(2, 6, 8))  # buckets are cut after the first step

    def exchange(state, bucket):
        if rank == 1 and not events:
            dist.barrier(side)
        events.append(allreduce_hook(state, bucket))
        return events[-1]

    def reach_first_layer(_):
        assert events, "nothing has been sent"
        assert not events[0].done()
        dist.barrier(side)

    shared.register_comm_hook(None, exchange)
    if rank == 0:
        shared.module[0].weight.register_hook(reach_first_layer)
    train(shared, torch.randn(1, 6, 8))


def death_of_the_other():
    shared = DistributedDataParallel(new_model(0).cuda())
    train(shared, torch.randn(2, 6, 8))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # torchrun's, once it sees a rank die
    dist.barrier()
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    try:
        train(shared, torch.randn(2, 6, 8))
    except RuntimeError:
        return
    sys.exit("no error")


for check in (collectives, same_weights_as_one_process, exchange_overlaps_backward):
    check()
    sys.stdout.write(f"{numbers(0).device} {check.__name__}\n")
death_of_the_other()
sys.stdout.write(f"{numbers(0).device} death_of_the_other\n")
