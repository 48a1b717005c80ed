"""What "cuda" and "mps" mean under `anygpu run --as $IDENTITY`."""

import copy
import gc
import importlib.util
import io
import os
import pickle

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

IDENTITY = os.environ["IDENTITY"]
OURS = torch.device(IDENTITY, 0)
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture(params=["cuda", "mps"])
def alias(request):
    return request.param


def test_only_the_identity_is_available(alias):
    is_it = alias == IDENTITY
    assert (
        getattr(torch, alias).is_available() == getattr(torch.backends, alias).is_built() == is_it
    )
    assert getattr(torch, alias).device_count() == is_it
    assert torch.backends.mps.is_available() == (IDENTITY == "mps")


@pytest.mark.parametrize("name", ["cuda", "mps", "anygpu"])
def test_everything_reports_the_identity(name):
    x = torch.ones(1, device=f"{name}:0")
    devices = [
        x.device,
        x.untyped_storage().device,
        torch.UntypedStorage(1, device=name).device,
        torch.Generator(f"{name}:0").device,
        torch.Generator(f"{name}:0").clone_state().device,
        copy.deepcopy(torch.Generator(f"{name}:0")).device,
        torch.cuda.default_generators[0].device,
        torch.Stream(device=name).device,
        torch.cuda.Stream().device,
        torch.accelerator.current_stream().device,
        torch.device(0),
        torch.device(torch.cuda.current_device()),
        torch.device(str(x.device)),
        torch._C._nn._parse_to(f"{name}:0")[0],
        pickle.loads(pickle.dumps(x.device)),
    ]
    assert devices == [OURS] * len(devices)
    assert {hash(device) for device in devices} == {hash(OURS)}
    described = IDENTITY, f"{IDENTITY}:0", f"device(type='{IDENTITY}', index=0)"
    assert {(device.type, str(device), repr(device)) for device in devices} == {described}
    assert torch.accelerator.current_accelerator() == torch.device(IDENTITY)
    assert torch.Event(name).device.type == IDENTITY
    assert torch.get_device_module(x.device) is getattr(torch, IDENTITY)
    assert repr(x) == f"tensor([1.], device='{IDENTITY}:0')"
    assert x.is_anygpu
    assert torch.ones(1).anygpu(x.device).device == OURS
    assert torch.device("cuda") != torch.device("mps")


def test_compiled_extensions_are_absent():
    assert importlib.util.find_spec("triton") is None
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("triton.language")
    assert importlib.import_module("torch.utils.cpp_extension").CUDA_HOME is None


def test_an_operator_that_is_registered_for_an_alias(alias):
    @torch.library.custom_op(f"for_{alias}::twice", mutates_args=(), device_types=alias)
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    x = torch.ones(2, device=alias)
    assert twice(x).tolist() == [2, 2]

    library = torch.library.Library(f"for_{alias}", "FRAGMENT")
    library.define("either(Tensor x) -> Tensor")
    library.impl("either", lambda x: x + 1, "CompositeExplicitAutograd")
    library.impl("either", lambda x: pytest.fail("this would call a compiled kernel"), "CUDA")
    assert getattr(torch.ops, f"for_{alias}").either(x).tolist() == [2, 2]


def test_optimizers_update_all_parameters_together():
    optimizers = importlib.import_module("torch.optim.optimizer")
    parameters = [torch.ones(1, device="cuda")]
    assert optimizers._default_to_fused_or_foreach(parameters, False) == (False, True)


def test_every_way_to_make_a_tensor(alias):
    with torch.device(alias):
        made = [torch.ones(2), nn.Linear(2, 2).weight]
    made += [
        torch.tensor([1, 2], device=alias),
        torch.as_tensor([1.0], device=f"{alias}:0"),
        torch.arange(3, device=torch.device(alias)),
        torch.randn(2, device=alias),
        torch.tril_indices(2, 2, device=alias),
        torch.zeros_like(torch.ones(2), device=alias),
        torch.ones(2).new_ones(2, device=alias),
        torch.ones(2).to(alias, torch.float16, non_blocking=True),
        torch.ones(2).cuda(),
        torch.ones(2).cuda(0),
        torch.ones(2).cuda(OURS, non_blocking=True),
        torch.ones(2).to(0),
        torch.ones(2).cuda().new([1.0], device=alias),
        torch.asarray([1.0], device=alias),
        nn.Linear(2, 2).cuda().weight,
    ]
    assert [tensor.device for tensor in made] == [OURS] * len(made)
    assert {(x.is_cuda, x.is_mps) for x in made} == {(IDENTITY == "cuda", IDENTITY == "mps")}
    assert (torch.ones(1).is_cuda, torch.ones(1).is_mps) == (False, False)
    assert not hasattr(made[0], "__cuda_array_interface__")


def test_there_is_no_second_device(alias):
    with pytest.raises(RuntimeError, match="one device"):
        torch.ones(1, device=f"{alias}:1")
    with pytest.raises(RuntimeError, match="one device"):
        torch.ones(1).cuda(1)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_moving_a_tensor_to_where_it_is_copies_nothing(alias, requires_grad):
    x = torch.ones(2, device=alias, requires_grad=requires_grad)
    for same in (x.to(alias), x.to(device=f"{alias}:0"), x.to(alias, x.dtype), x.cuda()):
        assert same is x
    assert torch.as_tensor(x, device=alias).data_ptr() == x.data_ptr()
    assert x.to(alias, copy=True).data_ptr() != x.data_ptr()


def test_gradients_cross_the_move(alias):
    x = torch.ones(2, requires_grad=True)
    (x.to(alias) * 2 + x.cuda() + x.to(device=alias, dtype=torch.float16)).sum().backward()
    assert (x.grad.is_cpu, x.grad.tolist()) == (True, [4, 4])


def test_moving_a_model_keeps_ties_and_an_earlier_optimizer(alias):
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False))
    model[1].weight = model[0].weight
    reference = copy.deepcopy(model)
    optimizers = [torch.optim.AdamW(each.parameters(), lr=0.1) for each in (model, reference)]
    model.to(alias)
    assert model[1].weight is model[0].weight
    for each, optimizer, device in zip((model, reference), optimizers, (alias, "cpu"), strict=True):
        each(torch.arange(5, device=device)).square().sum().backward()
        optimizer.step()
    assert model[0].weight.device == OURS
    torch.testing.assert_close(model[0].weight.cpu(), reference[0].weight)


def test_recurrent_layers_do_not_reach_for_cudnn():
    reference, x = nn.LSTM(3, 4), torch.randn(5, 2, 3)
    layer = copy.deepcopy(reference).cuda()
    layer.flatten_parameters()
    torch.testing.assert_close(layer(x.cuda())[0].cpu(), reference(x)[0])


def test_seeding(alias):
    owner = getattr(torch, alias)
    torch.manual_seed(3)
    state = owner.get_rng_state()
    with torch.random.fork_rng(device_type=alias):
        first = torch.rand(4, device=alias).tolist()
    assert torch.rand(4, device=alias).tolist() == first != torch.rand(4, device=alias).tolist()
    owner.set_rng_state(state)
    assert torch.rand(4, device=alias).tolist() == first
    owner.manual_seed(3)
    assert torch.rand(4, device=alias).tolist() == first
    assert torch.cuda.default_generators[0].initial_seed() == 3


def test_generators(alias):
    class Own(torch.Generator):
        pass

    first, second = torch.Generator(alias), torch.Generator(device=torch.device(alias))
    draws = [torch.rand(4, device=alias, generator=g.manual_seed(1)) for g in (first, second)]
    assert torch.equal(*draws)
    assert torch.Generator().device == torch.device("cpu")
    for generator in (first, torch.default_generator, pickle.loads(pickle.dumps(first)), Own()):
        assert isinstance(generator, torch.Generator)
    assert isinstance(Own(alias), Own)
    assert not isinstance(first, Own)
    assert not isinstance(1, torch.Generator)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_replays_dropout_and_autocast(alias, reentrant):
    x = torch.ones(256, device=alias, requires_grad=True)
    dtypes = []

    def block(x):
        dtypes.append((x[None] @ x[:, None]).dtype)
        return nn.functional.dropout(x) * x

    with torch.autocast(alias):
        y = checkpoint(block, x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, 2 * y)
    assert dtypes == [torch.float16] * 2


def test_autocast(alias):
    x = torch.ones(2, 2, device=alias)
    with torch.autocast(device_type=alias, dtype=torch.bfloat16):
        assert (x @ x).dtype == torch.get_autocast_dtype(alias) == torch.bfloat16
        assert torch.is_autocast_enabled()
        with torch.autocast(alias, enabled=False):
            assert (x @ x).dtype == torch.float32
    with torch.cuda.amp.autocast():
        assert (x @ x).dtype == torch.float16
    assert (x @ x).dtype == torch.float32
    assert not torch.is_autocast_enabled(alias)


def test_a_custom_function_gets_its_casts(alias):
    class Identity(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type=alias, cast_inputs=torch.float32)
        def forward(context, x):
            return x.clone()

    with torch.autocast(alias):
        assert Identity.apply(torch.ones(1, device=alias).half()).dtype == torch.float32


@pytest.mark.parametrize("make", [torch.amp.GradScaler, torch.cuda.amp.GradScaler])
def test_the_gradient_scaler(make):
    weight = torch.ones(1, device="cuda", requires_grad=True)
    optimizer, scaler = torch.optim.SGD([weight], lr=0.25), make(init_scale=8.0)
    for factor in (2.0, float("inf")):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (weight.item(), scaler.get_scale()) == (0.5, 4.0)
    scaler.update(torch.tensor(2.0, device="cuda"))
    assert scaler.get_scale() == 2.0


@pytest.mark.parametrize("zipped", [True, False])
def test_loading(alias, zipped, monkeypatch):
    def load(saved, **options):
        return torch.load(io.BytesIO(saved.getvalue()), weights_only=zipped, **options)

    x, plain, tagged = torch.arange(4.0), io.BytesIO(), io.BytesIO()
    torch.save(x, plain, _use_new_zipfile_serialization=zipped)
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: f"{alias}:0")
        torch.save(x, tagged, _use_new_zipfile_serialization=zipped)
    for loaded in (
        load(tagged),
        load(plain, map_location=alias),
        load(plain, map_location=torch.device(alias, 0)),
        load(plain, map_location={"cpu": alias}),
        load(plain, map_location=lambda storage, location: storage.cuda(0)),
    ):
        assert (loaded.device, loaded.tolist()) == (OURS, x.tolist())
    assert load(tagged, map_location="cpu").is_cpu


@pytest.mark.skipif(IDENTITY == "mps", reason="PyTorch's loader does not pin for MPS")
@pytest.mark.parametrize("workers", [0, 1])
def test_pinned_loaders(workers):
    data = TensorDataset(torch.arange(4))
    batches = [batch for (batch,) in DataLoader(data, 2, num_workers=workers, pin_memory=True)]
    assert all(batch.is_pinned() for batch in batches)
    assert [batch.cuda(non_blocking=True).tolist() for batch in batches] == [[0, 1], [2, 3]]


def test_pinned_factories(alias):
    assert torch.ones(4).pin_memory(alias).is_pinned(alias)
    assert torch.empty(4, pin_memory=True).is_pinned()
    assert torch.ones(4, device="cuda").to("cpu", non_blocking=True).is_pinned()


def test_memory(alias):
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    x = torch.ones(1000, device=alias)
    assert torch.mps.current_allocated_memory() == before + 4000
    assert torch.accelerator.memory_allocated(alias) == before + 4000
    assert torch.mps.driver_allocated_memory() == torch.cuda.memory_reserved(alias) >= 4000
    del x
    getattr(torch, alias).empty_cache()
    assert torch.cuda.memory_allocated(0) == before
    assert torch.cuda.max_memory_allocated() == before + 4000
    total = torch.cuda.get_device_properties(0).total_memory
    assert torch.cuda.mem_get_info()[1] == torch.mps.recommended_max_memory() == total > 0


def test_the_reserved_peak_is_kept_while_nobody_looks():
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_reserved()
    torch.ones(2**26, device="cuda").cpu()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() < 2**28 <= torch.cuda.max_memory_reserved()
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_reserved() <= before


def test_the_memory_fraction_sets_the_budget(alias):
    owner, total = getattr(torch, alias), torch.cuda.mem_get_info()[1]
    gc.collect()
    torch.cuda.empty_cache()
    budget = torch.cuda.memory_reserved() + 2**25
    torch.cuda.reset_peak_memory_stats()
    owner.set_per_process_memory_fraction(budget / total)
    try:
        tensors = [torch.full((2**20,), n, device=alias) for n in range(budget // 2**22)]
        assert [int(x[-1]) for x in tensors] == list(range(len(tensors)))
        assert 0 < torch.cuda.max_memory_reserved() <= budget
        assert torch.cuda.get_per_process_memory_fraction() == budget / total
        assert torch.cuda.mem_get_info()[1] == total
    finally:
        owner.set_per_process_memory_fraction(1.0)
    with pytest.raises(ValueError, match="fraction"):
        owner.set_per_process_memory_fraction(-1.0)


def test_every_synchronize_waits(alias):
    for synchronize in (getattr(torch, alias).synchronize, torch.accelerator.synchronize):
        rows = torch.ones(2, 2, device=alias).index_select(0, torch.tensor([7], device=alias))
        with pytest.raises(IndexError):
            synchronize()
        del rows


def test_streams_and_events(alias):
    start, end = (getattr(torch, alias).Event(enable_timing=True) for _ in range(2))
    side = torch.cuda.Stream(device=alias)
    start.record()
    with torch.cuda.device(0), torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side
        x = torch.ones(2, device=alias) * 3
        end.record(side)
    torch.cuda.current_stream().wait_event(end)
    x.record_stream(torch.cuda.current_stream())
    side.wait_event(side.record_event())
    assert isinstance(end, torch.cuda.Event)
    assert start.elapsed_time(end) > 0
    assert x.tolist() == [3, 3]


def test_the_legacy_types():
    for x in (
        torch.cuda.LongTensor([1, 2]),
        torch.cuda.LongTensor(torch.tensor([1, 2]).cuda()),
        torch.tensor([1.0, 2.0]).type(torch.cuda.LongTensor),
        torch.tensor([1.0, 2.0]).type("torch.cuda.LongTensor"),
    ):
        assert (x.device, x.dtype, x.tolist()) == (OURS, torch.int64, [1, 2])
        assert isinstance(x, torch.cuda.LongTensor)
        assert not isinstance(x, torch.cuda.FloatTensor)
    assert torch.cuda.FloatTensor(2, 3).shape == (2, 3)
    assert torch.ones(1).type() == "torch.FloatTensor"
    assert x.type() == f"torch.{IDENTITY}.LongTensor"
    assert torch.ones(1).type(x.type()).device == OURS
    assert x.type(torch.float16).dtype == torch.float16
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    try:
        assert torch.ones(1).device == torch.Tensor([1, 2]).device == OURS
    finally:
        torch.set_default_tensor_type(torch.FloatTensor)
    assert torch.ones(1).device == torch.Tensor(2).device == torch.device("cpu")


@pytest.mark.parametrize("convert", [nn.DataParallel, torch.compile, torch.jit._script.script])
def test_wrapped_models(convert):
    reference = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0)
    model, x = convert(copy.deepcopy(reference).cuda()), torch.randn(3, 2, 4)
    result = model(x if convert is nn.DataParallel and IDENTITY == "cuda" else x.cuda())
    assert result.device == OURS
    torch.testing.assert_close(result.cpu(), reference(x))


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
@pytest.mark.parametrize("name", ["cuda", "mps"])
def test_sparse_tensors(name, layout):
    sparse = torch.eye(3).to_sparse(layout=layout).to(name)
    assert sparse.values().device == OURS
    assert sparse.to(name) is sparse
    assert torch.equal(sparse.cpu().to_dense(), torch.eye(3))
    assert torch.sparse_coo_tensor([[1]], [2.0], (3,), device=name).device == sparse.device
