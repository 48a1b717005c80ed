"""Factorizations, judged by their residuals. Each may be ten times that of the CPU's LAPACK."""

import pytest
import torch
from torch import linalg

DEVICE = "anygpu"
DTYPES = [torch.float32, torch.float64, torch.complex64, torch.complex128]
# They reach a thread's, a small team's and a large team's form, and blocks with a ragged end.
CASES = [(side, torch.float32) for side in (1, 3, 13, 32, 75)]
CASES += [(side, dtype) for side in (4, 37) for dtype in DTYPES[1:]]
CASES += [pytest.param(side, torch.float32, marks=pytest.mark.slow) for side in (300, 2048)]
each_case = pytest.mark.parametrize(("side", "dtype"), CASES, ids=str)
each_condition = pytest.mark.parametrize("condition", [10, 1e5])


def widened(x):
    return x.cpu().to(torch.complex128 if x.is_complex() else torch.float64)


def with_values(rows, columns, condition, dtype, hermitian=False):
    """Random matrices whose singular values fall evenly, in their logarithms."""
    count, batch = min(rows, columns), 3 if rows < 100 else 1
    left, right = (
        linalg.qr(widened(torch.randn(batch, size, count, dtype=dtype))).Q
        for size in (rows, columns)
    )
    values = condition ** -torch.linspace(0, 1, count, dtype=torch.float64)
    return (left * values @ (left if hermitian else right).mH).to(dtype)


def distance(actual, expected):
    return float((linalg.matrix_norm(actual - expected) / linalg.matrix_norm(expected)).max())


def skew_of(columns):
    identity = torch.eye(columns.shape[-1], dtype=columns.dtype)
    return distance(columns.mH @ columns, identity)


def assert_as_good(factor, residuals, *operands):
    """No residual counts for less than one rounding."""
    rounding = torch.finfo(operands[0].dtype).eps / 2
    wide = [widened(x) for x in operands]
    ours, theirs = (
        residuals(*wide, *map(widened, factor(*(x.to(device) for x in operands))))
        for device in (DEVICE, "cpu")
    )
    assert all(x <= 10 * max(y, rounding) for x, y in zip(ours, theirs, strict=True)), (
        ours,
        theirs,
    )


def backward_error(a, b, x):
    scale = linalg.matrix_norm(a) * linalg.matrix_norm(x)
    return [float((linalg.matrix_norm(a @ x - b) / scale).max())]


@each_case
@each_condition
def test_cholesky(side, dtype, condition):
    assert_as_good(
        lambda a: [linalg.cholesky(a)],
        lambda a, lower: [distance(lower @ lower.mH, a)],
        with_values(side, side, condition, dtype, hermitian=True),
    )


@each_case
@each_condition
def test_solve(side, dtype, condition):
    matrices = with_values(side, side, condition, dtype)
    sides = torch.randn(len(matrices), side, 5, dtype=dtype)
    assert_as_good(lambda a, b: [linalg.solve(a, b)], backward_error, matrices, sides)


@each_case
@pytest.mark.parametrize("extra", [-2, 7])
def test_lu(side, dtype, extra):
    assert_as_good(
        linalg.lu,
        lambda a, p, lower, upper: [distance(p @ lower @ upper, a)],
        with_values(side, max(side + extra, 1), 1e3, dtype),
    )


@each_case
@each_condition
def test_qr(side, dtype, condition):
    assert_as_good(
        linalg.qr,
        lambda a, q, r: [distance(q @ r.triu(), a), skew_of(q)],
        with_values(side + side // 2, side, condition, dtype),
    )


def spectrum_residuals(a, values, vectors):
    disorder = (values - values.sort().values).abs().max()
    return [distance(vectors * values[:, None] @ vectors.mH, a), skew_of(vectors), float(disorder)]


def singular_residuals(a, left, values, right):
    return [distance(left * values[:, None] @ right, a), skew_of(left), skew_of(right.mH)]


@each_case
@each_condition
def test_eigh(side, dtype, condition):
    matrices = with_values(side, side, condition, dtype, hermitian=True)
    assert_as_good(linalg.eigh, spectrum_residuals, matrices - 0.01 * torch.eye(side))


@each_case
@each_condition
def test_svd(side, dtype, condition):
    matrices = with_values(side, side + side // 4, condition, dtype)
    assert_as_good(lambda a: linalg.svd(a, False), singular_residuals, matrices)


@pytest.mark.parametrize("side", [3, 70])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_repeated_and_vanishing_values_at_any_scale(side, scale):
    half = torch.randn(1, side, side // 2).double()
    projection = half @ linalg.pinv(half)
    for matrices in torch.ones(1, side, side), projection.float(), torch.eye(side)[None]:
        assert_as_good(linalg.eigh, spectrum_residuals, matrices * scale)
        assert_as_good(linalg.svd, singular_residuals, matrices * scale)
        assert linalg.matrix_rank((matrices * scale).to(DEVICE)).cpu() == linalg.matrix_rank(
            matrices
        )


@pytest.mark.parametrize("side", [3, 50])
def test_failures_are_reported_as_the_cpu_does(side):
    matrices = torch.eye(side).repeat(3, 1, 1)
    matrices[1, -2, -2], matrices[2, 1, 1] = 0, -1
    for function in linalg.cholesky_ex, linalg.lu_factor_ex, linalg.inv_ex:
        assert function(matrices.to(DEVICE)).info.tolist() == function(matrices).info.tolist()
    with pytest.raises(linalg.LinAlgError, match="not positive-definite"):
        linalg.cholesky(matrices.to(DEVICE))
    with pytest.raises(linalg.LinAlgError, match="singular"):
        linalg.solve(matrices.to(DEVICE), matrices.to(DEVICE))
    matrices[0, 1, 0] = torch.nan
    with pytest.raises(linalg.LinAlgError, match="failed to converge"):
        linalg.svd(matrices.to(DEVICE))
    assert linalg.cholesky_ex(matrices.to(DEVICE)).info.tolist() == [2, side - 1, 2]


def test_a_pivot_out_of_range_spoils_the_solution():
    identity = torch.eye(3, device=DEVICE)
    pivots = torch.tensor([1, 9, 3], dtype=torch.int32, device=DEVICE)
    with pytest.raises(RuntimeError, match="pivots must be"):
        linalg.lu_solve(identity, pivots, identity).cpu()
