"""`torch.anygpu` after `import anygpu`, without the aliases."""

import anygpu
import pytest
import torch

MEBIBYTE = 2**20


def draw():
    return torch.rand(8, device="anygpu").tolist()


def test_the_other_devices_keep_their_meaning():
    x = torch.ones(1, device="anygpu")
    assert (x.is_cuda, x.is_mps, x.is_anygpu) == (False, False, True)
    assert torch.Generator is torch._C.Generator
    assert torch.cuda.synchronize is not torch.anygpu.synchronize
    assert anygpu.__version__.count(".") == 2


@pytest.mark.parametrize(
    "seed", [torch.manual_seed, torch.anygpu.manual_seed, torch.anygpu.manual_seed_all]
)
def test_seeding(seed):
    seed(5)
    first = draw()
    assert draw() != first
    seed(5)
    assert draw() == first
    assert torch.anygpu.initial_seed() == torch.anygpu.default_generators[0].initial_seed() == 5
    torch.anygpu.seed()
    assert torch.anygpu.initial_seed() != 5


def test_the_generators_state():
    state, states = torch.anygpu.get_rng_state(), torch.anygpu.get_rng_state_all()
    first = draw()
    torch.anygpu.set_rng_state(state)
    assert draw() == first
    torch.anygpu.set_rng_state_all(states)
    assert draw() == first


@pytest.mark.parametrize("owner", [torch.anygpu, torch.accelerator])
def test_synchronize_reports_what_the_calls_could_not(owner):
    rows = torch.ones(2, 2, device="anygpu").index_select(0, torch.tensor([7]).to("anygpu"))
    with pytest.raises(IndexError):
        owner.synchronize()
    del rows
    owner.synchronize()


def test_stats_count_queued_work():
    before = torch.anygpu.stats()
    kept = torch.ones(MEBIBYTE, device="anygpu").cos()
    after = torch.anygpu.stats()
    assert after["kernels"] > before["kernels"]
    assert after["peak_device_bytes"] >= kept.nbytes
    assert list(after) == ["route", "kernels", "compiles", "cpu_fallbacks", "peak_device_bytes"]


@pytest.mark.parametrize("owner", [torch.anygpu, torch.accelerator])
def test_memory_statistics(owner):
    owner.empty_cache()
    owner.reset_peak_memory_stats()
    allocated, reserved = owner.memory_allocated(), owner.memory_reserved()
    block = torch.ones(64 * MEBIBYTE, dtype=torch.uint8, device="anygpu")
    assert owner.memory_allocated() == allocated + block.nbytes
    assert owner.memory_reserved() >= 64 * MEBIBYTE > reserved
    del block
    owner.empty_cache()
    assert owner.memory_allocated() == allocated
    assert owner.memory_reserved() < 64 * MEBIBYTE <= owner.max_memory_reserved()
    assert owner.max_memory_allocated() == allocated + 64 * MEBIBYTE
    owner.reset_peak_memory_stats()
    assert owner.max_memory_allocated() == allocated


def test_the_description():
    properties = torch.anygpu.get_device_properties(0)
    free, total = torch.anygpu.mem_get_info()
    assert 0 < free <= total == properties.total_memory
    assert properties.route == "cpu"
    assert torch.anygpu.get_device_name("anygpu:0") == properties.name != ""
    assert torch.accelerator.current_accelerator() == torch.device("anygpu")
    assert torch.accelerator.device_count() == 1


@pytest.mark.parametrize("second", [1, "anygpu:1", torch.device("anygpu", 1)])
@pytest.mark.parametrize("name", ["set_device", "device", "synchronize", "memory_allocated"])
def test_there_is_no_second_device(name, second):
    with pytest.raises(RuntimeError, match="one device"):
        getattr(torch.anygpu, name)(second)


def test_streams():
    side, default = torch.anygpu.Stream(), torch.anygpu.default_stream()
    assert torch.anygpu.current_stream() == default != side
    with torch.anygpu.stream(side):
        with torch.anygpu.stream(None):
            assert torch.anygpu.current_stream() == torch.accelerator.current_stream() == side
        x = torch.ones(2, device="anygpu") + 1
    assert torch.anygpu.current_stream() == default
    default.wait_stream(side)
    assert x.tolist() == [2, 2]


def test_events_time_the_work_between_them():
    start, middle, end = (torch.anygpu.Event(enable_timing=True) for _ in range(3))
    x = torch.ones(1024, 1024, device="anygpu")
    start.record()
    x = x @ x
    middle.record()
    end.record()
    end.synchronize()
    assert end.query()
    assert start.elapsed_time(middle) > middle.elapsed_time(end) >= 0


def test_other_failures_of_backward_keep_their_message():
    with pytest.raises(RuntimeError, match="does not require grad"):
        torch.ones((), device="anygpu").backward()


def test_compiled_code_needs_no_aliases():
    layer, x = torch.nn.Linear(3, 2).to("anygpu"), torch.ones(3, device="anygpu")
    torch.compile(lambda x: layer(x).relu().sum())(x).backward()
    compiled, layer.weight.grad = layer.weight.grad, None
    layer(x).relu().sum().backward()
    assert torch.equal(compiled, layer.weight.grad)
