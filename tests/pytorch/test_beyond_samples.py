"""What op_db's small samples do not reach: long rows, crowded indices and the rarer modes."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE, SUMS, agrees, values

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
ORDERED = [torch.float32, torch.float16, torch.bfloat16, torch.bool, *INTEGERS]


def with_oddities(x):
    if x.is_floating_point():
        x.view(-1)[::97], x.view(-1)[5::89] = torch.nan, -torch.inf
        x.view(-1)[7::83], x.view(-1)[9::79] = -0.0, 0.0
    return x * (2**33 + 1) if x.dtype == torch.int64 else x


@pytest.mark.parametrize("dtype", ORDERED, ids=str)
@pytest.mark.parametrize("shape", [(1, 40_001), (700, 33)], ids=str)
def test_sorting_is_stable(dtype, shape):
    def sort(x):
        return x.sort(stable=True), x.sort(dim=0, descending=True, stable=True)

    agrees(sort, with_oddities(values(*shape, dtype=dtype)))


def test_long_scans():
    x = values(3, 70_001)
    agrees(lambda x: (x.cummax(1), x.t().cummin(0)), with_oddities(x.round()))
    agrees(lambda x: x.cumsum(1), values(3, 70_001, dtype=torch.int64) * 2**40)
    agrees(lambda x: (x.abs().cumsum(1), x.logcumsumexp(1), (1 + x / 1e3).cumprod(1)), x, **SUMS)


def test_counting_and_searching_many():
    def count(x, sought):
        in_order = x.sort().values
        return (
            x.unique(return_inverse=True, return_counts=True),
            x.view(-1, 2).remainder(9).unique(dim=0, return_inverse=True, return_counts=True),
            in_order.unique_consecutive(return_counts=True),
            torch.searchsorted(in_order, sought, right=True),
            torch.isin(sought, x),
            x.bincount(),
            x.float().histc(50),
            x.nonzero(),
            sought.remainder(3).repeat_interleave(sought.remainder(4)),
        )

    agrees(count, torch.randint(0, 3000, (20_000,)), torch.randint(-9, 3100, (5000,)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.int8], ids=str)
@pytest.mark.parametrize(("terms", "columns"), [(9000, 1), (300, 40)])
@pytest.mark.parametrize("rows", [3, 50_000])
def test_values_that_meet_in_a_scatter(dtype, terms, columns, rows):
    def scatter(table, index, source):
        spread = index[:, None].repeat(1, columns)
        return (
            table.index_add(0, index, source),
            table.t().scatter_add(1, spread.t(), source.t()),
            table.scatter(0, spread, source),
            table.scatter_reduce(0, spread, source, "amax", include_self=False),
            table.index_put((index - rows, index % columns), source[:, 0], accumulate=True),
        )

    table, source = (values(n, columns, dtype=torch.int8).to(dtype) for n in (rows, terms))
    agrees(scatter, table, torch.randint(0, min(rows, 200), (terms,)), source)


@pytest.mark.parametrize(
    "write",
    [
        lambda x, index: x.index_add_(0, index, x[:2].clone()),
        lambda x, index: x.index_fill_(0, index, 5),
        lambda x, index: x.scatter_(1, index[None], 5),
        lambda x, index: x.index_put_((index * 0, index), x[0, :2].clone()),
    ],
)
def test_a_bad_index_spoils_its_target_and_writes_nothing_beside_it(write):
    before, whole, after = (torch.ones(8, 4).to(DEVICE) for _ in range(3))
    with pytest.raises(IndexError, match="0 to 3"):
        write(whole[:4], torch.tensor([4, 2**32], device=DEVICE)).cpu()
    with pytest.raises(IndexError, match="0 to 3"):
        whole.cpu()
    assert torch.cat([before, after]).cpu().eq(1).all()


RESIZINGS = [
    *({"mode": mode} for mode in ("nearest", "nearest-exact", "area")),
    *(
        {"mode": mode, "align_corners": corners, "antialias": antialias}
        for mode in ("bilinear", "bicubic")
        for corners, antialias in itertools.product([False, True], repeat=2)
    ),
]


@pytest.mark.parametrize("options", RESIZINGS, ids=lambda x: "-".join(map(str, x.values())))
def test_resizing(options):
    def resize(x):
        sizes = [{"size": (7, 50)}, {"size": (23, 4)}, {"scale_factor": (1.7, 0.45)}]
        return [F.interpolate(x, **size, **options) for size in sizes]

    agrees(resize, values(2, 3, 23, 31), gradients=True, **SUMS)


@pytest.mark.parametrize("options", RESIZINGS, ids=lambda x: "-".join(map(str, x.values())))
def test_resizing_by_a_factor_that_keeps_or_doubles_the_size(options):
    def resize(x):
        return [F.interpolate(x, scale_factor=each, **options) for each in (1.1, (1.1, 2.1))]

    agrees(resize, values(2, 3, 7, 9), gradients=True, **SUMS)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("sizes", [(9,), (9, 55), (9, 56), (3, 4, 2)], ids=str)
@pytest.mark.parametrize(("channels", "are_last"), [(4, False), (4, True), (3, True)])
def test_each_of_the_cpus_ways_to_the_nearest_source(mode, sizes, channels, are_last):
    """It chooses by the memory format and by the result's size."""

    def resize(x):
        factors = [[times + 0.9 / size for size in sizes] for times in (1, 2)]
        return [F.interpolate(x, scale_factor=each, mode=mode) for each in factors]

    x = values(2, *sizes, channels).movedim(-1, 1)
    agrees(resize, x if are_last else x.contiguous(), gradients=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_positions_that_fall_on_the_edge_of_a_source(mode, dtype):
    def resize(x):
        return [F.interpolate(x, size, mode=mode) for size in (41, 61, 82, 94)]

    agrees(resize, values(1, 2, 2, dtype=dtype), gradients=True)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("beyond", ["zeros", "border", "reflection"])
def test_grid_sampling_far_outside(mode, beyond):
    def sample(x, grid):
        return [F.grid_sample(x, grid, mode, beyond, corners) for corners in (False, True)]

    agrees(sample, values(2, 3, 9, 14), values(2, 11, 13, 2) * 2, gradients=True, **SUMS)


def test_edge_values_follow_the_installed_release():
    x = torch.tensor([0.0, -0.0, 2.0, -2.5, torch.inf, -torch.inf, torch.nan])
    agrees(lambda x: (x.angle(), x.half().angle(), x.polygamma(1)), x)


def test_pooling_keeps_nan_and_positions():
    def pool(x):
        return (
            F.max_pool3d(x, 3, 2, 1, (1, 2, 1), ceil_mode=True, return_indices=True),
            F.adaptive_max_pool3d(x, (2, 5, 3), return_indices=True),
            F.avg_pool3d(x, 3, 2, 1, ceil_mode=True),
        )

    agrees(pool, with_oddities(values(2, 3, 6, 9, 8).round()))


def test_fractional_pooling_of_volumes():
    def pool(x, samples):
        return F.fractional_max_pool3d(x, 2, (3, 4, 5), None, True, samples.detach())

    agrees(pool, values(2, 3, 7, 9, 11), torch.rand(2, 3, 3), gradients=True)


@pytest.mark.parametrize("length", [1, 64, 97, 400, 1021, 2 * 257, 1 << 14], ids=str)
def test_fourier_transforms_of_any_length(length):
    def transform(x):
        half = torch.fft.rfft(x, norm="ortho")
        return half, torch.fft.irfft(half * 1j, length), torch.fft.ifft(x.t() * (1 + 2j), dim=0)

    agrees(transform, values(3, length), rtol=1e-5, atol=1e-5)


def test_a_spectrogram_and_its_gradient():
    def spectrogram(x):
        window = torch.hann_window(400, device=x.device)
        return torch.stft(x, 400, 160, window=window, return_complex=True).abs().square().log10()

    agrees(spectrogram, values(4000), gradients=True, rtol=1e-3, atol=1e-3)


def test_rotary_embedding_by_complex_numbers():
    def rotate(x, angles):
        turns = torch.polar(torch.ones_like(angles), angles)
        return torch.view_as_real(torch.view_as_complex(x) * turns)

    agrees(rotate, values(2, 5, 8, 2), values(5, 8), gradients=True)


FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]


@pytest.mark.parametrize("dtype", FLOAT8, ids=str)
def test_float8_casts_of_every_code_and_every_float16(dtype):
    def casts(codes, numbers):
        narrowed = numbers.float().to(dtype).float()
        return codes.view(dtype).float(), narrowed, narrowed.nan_to_num().signbit()

    numbers = torch.arange(1 << 16).to(torch.int16).view(torch.float16)
    agrees(casts, torch.arange(256).to(torch.uint8), numbers, rtol=0, atol=0)


def test_ctc_with_repeats_and_impossible_targets():
    def loss(scores, targets):
        lengths = [30, 17, 3, 9], [8, 0, 5, 4]
        return F.ctc_loss(scores.log_softmax(2), targets, *lengths, 0, "none", zero_infinity=True)

    agrees(loss, values(30, 4, 3), torch.randint(1, 3, (4, 8)), gradients=True, **SUMS)


def test_weight_norm():
    agrees(torch._weight_norm, values(6, 5, 3), values(6, 1, 1), gradients=True, **SUMS)


def test_float64_convolution_and_pooling(fallbacks):
    def layers(x, weight):
        y = F.conv2d(x, weight, stride=2, padding=1, groups=2)
        return F.avg_pool2d(F.max_pool2d(y, 2, 1), 2)

    x, weight = values(2, 4, 9, 9, dtype=torch.float64), values(6, 2, 3, 3, dtype=torch.float64)
    agrees(layers, x, weight, gradients=True, rtol=1e-12, atol=1e-12)
    assert not any(name.startswith("aten::") for name in fallbacks())


def complex_values(*shape):
    return torch.view_as_complex(values(*shape, 2))


CORNERS = {
    "a product stays zero": (lambda x: x.cumprod(0), [torch.tensor([3.0, 0.0] + [2.0] * 2000)]),
    "histogram of one large value": (lambda x: x.histc(4), [torch.full((3,), 2e7)]),
    "narrow remainder by a number": (
        lambda x: (x % 0.7, x.fmod(0.7)),
        [torch.tensor([300.0]).half()],
    ),
    "running maxima over their input": (
        lambda x: torch.cummax(x, 0, out=(x, x.long())),
        [torch.tensor([5.0, 1, 2, 7, 3])],
    ),
    "untouched zeros keep their sign": (
        lambda x, index: x.index_add(0, index, x[:1] + 1).signbit(),
        [-torch.zeros(3), torch.tensor([1])],
    ),
    "results that are viewed": (
        lambda x, z: (
            x[0, 0].t().flip(0).t().view(-1),
            F.channel_shuffle(x.transpose(2, 3), 1).view(-1),
            (z.t() * 2).t().view(-1),
        ),
        [values(2, 3, 4, 5), complex_values(3, 4)],
    ),
    "in place with a wider operand": (
        lambda x, y: (x.clone().remainder_(y), x.logical_xor_(y)),
        [values(9).half(), values(9)],
    ),
    "complex with real": (
        lambda z, x: (z.where(x > 0, x), torch.cat([x, z]), z.clone().conj_physical_()),
        [complex_values(6), values(6)],
    ),
}


@pytest.mark.parametrize("name", CORNERS)
def test_corners(name):
    function, operands = CORNERS[name]
    agrees(function, *operands)


def test_a_complex_product_is_not_taken_part_by_part(fallbacks):
    def multiply(z, index):
        return z.scatter(0, index, z.flip(0), reduce="multiply")

    agrees(multiply, complex_values(4), torch.tensor([0, 1]))


def test_autograd_zeros_stay_on_the_device():
    x = torch.ones(3, device=DEVICE, requires_grad=True)
    (zeros,) = torch.autograd.grad(x.sgn().sum(), x)
    assert torch.cat([zeros, x.detach()]).tolist() == [0, 0, 0, 1, 1, 1]
    assert (zeros + 1).device == zeros.exp().device == x.device


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))), ids=str)
def test_indexing_gives_the_cpus_strides(order):
    """They decide whether a later `contiguous` or `reshape` shares the result's memory."""

    def picked(device):
        x = torch.arange(360, device=device).view(3, 4, 5, 6).permute(order)
        rows = torch.arange(6, device=device).view(2, 3) % 3
        turned = rows.t().contiguous().t()
        return [
            *(x[rows], x[:, turned], x[..., rows], x[:, rows[0]], x[x[:, :, 0, 0] % 7 < 4]),
            *(x[:, rows, turned], x[:, turned, :, rows[0]], x[rows[:, :1], rows[0]]),
        ]

    for found, expected in zip(picked(DEVICE), picked("cpu"), strict=True):
        assert torch.equal(found.cpu(), expected)
        assert found.stride() == expected.stride()
