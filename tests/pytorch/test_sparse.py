"""Sparse tensors live on the device. Their rarer operators are counted fallbacks."""

import copy
import io

import pytest
import torch
from oracle import DEVICE

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

LAYOUTS = {
    "coo": torch.Tensor.to_sparse,
    "csr": torch.Tensor.to_sparse_csr,
    "csc": torch.Tensor.to_sparse_csc,
    "bsr": lambda x: x.to_sparse_bsr((2, 2)),
    "bsc": lambda x: x.to_sparse_bsc((2, 2)),
}
every_layout = pytest.mark.parametrize("make", LAYOUTS.values(), ids=LAYOUTS)


def mostly_zeros(*shape):
    return torch.randn(shape) * (torch.rand(shape) < 0.4)


def members(x):
    if x.is_sparse:
        return x.indices(), x.values()
    if x.layout in (torch.sparse_csr, torch.sparse_bsr):
        return x.crow_indices(), x.col_indices(), x.values()
    return x.ccol_indices(), x.row_indices(), x.values()


def assert_same(ours, theirs):
    assert ours.device.type == DEVICE
    torch.testing.assert_close(ours.cpu(), theirs)


@every_layout
def test_it_moves_and_describes_itself_with_no_fallback(make):
    theirs = make(mostly_zeros(4, 6))
    ours = theirs.to(DEVICE)
    assert_same(ours, theirs)
    for question in ("_nnz", "sparse_dim", "dense_dim", "size", "numel"):
        assert getattr(ours, question)() == getattr(theirs, question)()
    for own, expected in zip(members(ours), members(theirs), strict=True):
        assert_same(own, expected)
    assert str(ours).replace("device='anygpu:0',", "").split() == str(theirs).split()


@every_layout
def test_it_is_copied_converted_and_saved_with_no_fallback(make):
    theirs = make(mostly_zeros(4, 6))
    ours, file = theirs.to(DEVICE), io.BytesIO()
    assert_same(ours.clone(), theirs)
    assert_same(ours.double(), theirs.double())
    assert_same(ours.t(), theirs.t())
    torch.save(ours, file)
    file.seek(0)
    assert_same(torch.load(file), theirs)


def test_it_is_made_of_tensors_on_the_device():
    indices, values = torch.tensor([[0, 2, 2], [1, 0, 0]]), torch.tensor([1.0, 2.0, 3.0])
    shared = values.to(DEVICE)
    ours = torch.sparse_coo_tensor(indices.to(DEVICE), shared, (3, 2))
    shared.mul_(2)
    assert not ours.is_coalesced()
    assert_same(copy.deepcopy(ours), torch.sparse_coo_tensor(indices, 2 * values, (3, 2)))


OPERATORS = {
    "to_dense": lambda sparse, dense: sparse.to_dense(),
    "to_sparse": lambda sparse, dense: dense.to_sparse(),
    "to_sparse_csr": lambda sparse, dense: dense.to_sparse_csr(),
    "add": lambda sparse, dense: sparse + sparse,
    "add_to_dense": lambda sparse, dense: dense.add_(sparse, alpha=2),
    "add_in_place": lambda sparse, dense: sparse.add_(dense.to_sparse(layout=sparse.layout)),
    "abs": lambda sparse, dense: sparse.abs(),
    "sum": lambda sparse, dense: sparse.sum(),
    "mm": lambda sparse, dense: torch.sparse.mm(sparse, dense),
    "coalesce": lambda sparse, dense: torch.cat([sparse.to_sparse()] * 2).coalesce(),
    "mv": lambda sparse, dense: sparse @ dense[0],
    "dense_first": lambda sparse, dense: dense @ sparse,
    "transposed": lambda sparse, dense: torch.addmm(dense[0], sparse.t(), dense, beta=2, alpha=3),
    "scaled": lambda sparse, dense: sparse * 3,
    "masked": lambda sparse, dense: dense.sparse_mask(sparse.to_sparse()),
    "to_csc": lambda sparse, dense: sparse.to_sparse_csc(),
}
RARER = {("add", "csr"), ("add_in_place", "csr")}


@pytest.mark.parametrize("layout", ["coo", "csr"])
@pytest.mark.parametrize("name", OPERATORS)
def test_operators(name, layout, fallbacks):
    sparse, dense = LAYOUTS[layout](mostly_zeros(4, 4)), mostly_zeros(4, 4)
    operator = OPERATORS[name]
    assert_same(operator(sparse.to(DEVICE), dense.to(DEVICE)), operator(sparse, dense))
    assert bool(fallbacks()) == ((name, layout) in RARER)


@every_layout
@pytest.mark.parametrize("shape", [(4, 4), (0, 0), (4, 4, 2)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.complex64], ids=str)
def test_whatever_the_cpu_does_is_done_in_some_way(make, shape, dtype, fallbacks):
    dense = (mostly_zeros(*shape) * 5).to(dtype)
    sparse = make(dense.to_sparse(2))
    if len(shape) > 2 and not sparse.is_sparse:  # PyTorch's own arithmetic crashes on these
        assert_same(sparse.to(DEVICE).to_dense(), dense)
        return
    conversions = [lambda x, _, make=make: make(x) for make in LAYOUTS.values()]
    conversions += [lambda x, _, to=to: x.to_sparse(layout=to) for to in (torch.sparse_csc, None)]
    others = [torch.mul, torch.sub, lambda x, _: (x * x / 2).sum(0, keepdim=True)]
    for operator in (*OPERATORS.values(), *conversions, *others):
        try:
            expected = operator(sparse.clone(), dense.clone())
        except (RuntimeError, IndexError):
            continue
        assert_same(operator(sparse.to(DEVICE), dense.to(DEVICE)), expected)


@pytest.mark.parametrize("layout", ["coo", "csr", "repeating"])
def test_a_graph_convolution_and_its_gradients(layout):
    """One node has most of the edges."""
    edges = (torch.rand(2, 9000) ** torch.tensor([[30], [1]]) * 500).long()
    adjacency = torch.sparse_coo_tensor(edges, torch.randn(9000).round(), (500, 500))
    if layout != "repeating":
        adjacency = LAYOUTS[layout](adjacency.coalesce())
    features = torch.randn(500, 6).round()

    def results(device):
        operands = [x.to(device).detach().requires_grad_() for x in (adjacency, features)]
        product = torch.sparse.mm(*operands)
        gradients = torch.autograd.grad(product.abs().sum(), operands)
        return [x.to_dense().cpu() for x in (product, *gradients)]

    torch.testing.assert_close(results(DEVICE), results("cpu"), rtol=0, atol=0)


@pytest.mark.parametrize("edge", [[[3], [0]], [[0], [3]], [[-1], [0]]], ids=str)
def test_an_index_out_of_range_spoils_a_product(edge):
    sparse = torch.sparse_coo_tensor(edge, [1.0], (3, 3), check_invariants=False).to(DEVICE)
    with pytest.raises((IndexError, RuntimeError), match="range"):
        (sparse @ torch.eye(3, device=DEVICE)).cpu()


@every_layout
def test_a_view_of_the_values_sees_an_operator_in_place(make, fallbacks):
    theirs = make(mostly_zeros(4, 6))
    ours = theirs.to(DEVICE)
    values = ours.values()
    ours.neg_().sin_()
    assert_same(values, -theirs.values().sin())


def test_a_forbidden_fallback_changes_nothing():
    theirs = mostly_zeros(4, 6).to_sparse()
    ours = theirs.to(DEVICE)
    with pytest.raises(NotImplementedError, match="ANYGPU_FALLBACK"):
        ours.sin_()
    assert_same(ours, theirs)


def test_mixed_devices():
    sparse, dense = torch.eye(2).to_sparse(), torch.eye(2)
    for operands in ((sparse.to(DEVICE), dense), (sparse, dense.to(DEVICE))):
        with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
            torch.mm(*operands)


@pytest.mark.parametrize(
    "optimizer",
    [torch.optim.SparseAdam, torch.optim.Adagrad, lambda each: torch.optim.SGD(each, momentum=0.9)],
    ids=["SparseAdam", "Adagrad", "SGD"],
)
def test_a_sparse_embedding_trains(optimizer):
    theirs = torch.nn.Embedding(10, 3, sparse=True)
    ours = copy.deepcopy(theirs).to(DEVICE)
    for table in (ours, theirs):
        steps = optimizer(table.parameters())
        for batches in ([[1, 4, 1], [4, 7]], [[0, 1]], [[9], [9]]):
            steps.zero_grad()
            for batch in batches:
                table(torch.tensor(batch, device=table.weight.device)).square().sum().backward()
            steps.step()
    assert_same(ours.weight.grad, theirs.weight.grad)
    assert_same(ours.weight, theirs.weight)


def test_a_product_that_keeps_the_largest_terms_has_a_gradient(fallbacks):
    sparse, dense = mostly_zeros(4, 4).to_sparse_csr(), torch.randn(4, 3, requires_grad=True)
    ours, theirs = (
        torch.autograd.grad(
            torch.sparse.mm(sparse.to(device), dense.to(device), "amax").sum(), dense
        )
        for device in (DEVICE, "cpu")
    )
    torch.testing.assert_close(ours, theirs)
