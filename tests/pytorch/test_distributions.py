"""Random numbers against their distributions' own formulas, with fixed seeds.

Each test has a significance of one in a thousand.
"""

import itertools
import math

import pytest
import torch
from oracle import DEVICE
from torch import distributions as d

COUNT = 100_000
KOLMOGOROV_LIMIT = math.sqrt(-math.log(0.0005) / 2)


def empty(dtype=torch.float32):
    return torch.empty(COUNT, dtype=dtype, device=DEVICE)


def full(value):
    return torch.full((COUNT,), float(value), device=DEVICE)


def exactly(*numbers):
    return torch.tensor(numbers, dtype=torch.float64).unbind()


def gamma_case(shape):
    return lambda: torch._standard_gamma(full(shape)), d.Gamma(*exactly(shape, 1)).cdf


CONTINUOUS = {
    "uniform": (lambda: empty().uniform_(-2, 5), d.Uniform(*exactly(-2, 5)).cdf),
    "normal": (lambda: empty().normal_(1, 3), d.Normal(*exactly(1, 3)).cdf),
    "normal of tensors": (lambda: torch.normal(full(1), full(3)), d.Normal(*exactly(1, 3)).cdf),
    "complex normal": (
        lambda: empty(torch.complex64).normal_().imag,
        d.Normal(*exactly(0, 0.5**0.5)).cdf,
    ),
    "exponential": (lambda: empty().exponential_(2.5), d.Exponential(*exactly(2.5)).cdf),
    "cauchy": (lambda: empty().cauchy_(1, 2), d.Cauchy(*exactly(1, 2)).cdf),
    "log normal": (lambda: empty().log_normal_(0.5, 0.7), d.LogNormal(*exactly(0.5, 0.7)).cdf),
    **{f"gamma {shape}": gamma_case(shape) for shape in (0.2, 1, 4.5, 3000)},
    # Its first share has the beta distribution of 3 and 1.
    "dirichlet": (
        lambda: torch._sample_dirichlet(torch.stack([full(3), full(0.6), full(0.4)], 1))[:, 0],
        lambda x: x**3,
    ),
    "rrelu": (lambda: torch.rrelu(full(-1), 0.1, 0.4, True), lambda x: (x + 0.4) / 0.3),
}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_kolmogorov_and_smirnov(name):
    draw, distribution = CONTINUOUS[name]
    samples = draw().cpu().double()
    shares = distribution(samples.sort().values)
    assert (
        shares - (torch.arange(COUNT) + 0.5) / COUNT
    ).abs().max() < KOLMOGOROV_LIMIT / COUNT**0.5
    neighbours = torch.stack([distribution(samples[:-1]), distribution(samples[1:])])
    assert torch.corrcoef(neighbours)[0, 1].abs() < 3.3 / COUNT**0.5


def assert_frequencies(outcomes, probabilities):
    """Pearson's test, with the rare outcomes as one."""
    observed = torch.bincount(outcomes.cpu().long(), minlength=len(probabilities)).double()
    assert len(observed) == len(probabilities)
    assert observed[probabilities == 0].sum() == 0
    expected = probabilities * len(outcomes)
    rare = expected < 10
    if expected[rare].sum() > 0:
        observed, expected = (
            torch.cat([x[~rare], x[rare].sum()[None]]) for x in (observed, expected)
        )
    else:
        observed, expected = observed[~rare], expected[~rare]
    statistic = ((observed - expected) ** 2 / expected).sum()
    assert torch.igammac(torch.tensor((len(expected) - 1) / 2).double(), statistic / 2) > 0.001


def masses(distribution, count):
    return distribution.log_prob(torch.arange(count).double()).exp()


def poisson_case(rate):
    return lambda: torch.poisson(full(rate)), masses(d.Poisson(*exactly(rate)), int(2 * rate) + 40)


def binomial_case(count, share):
    expected = masses(d.Binomial(*exactly(count, share)), count + 1)
    return lambda: torch.binomial(full(count), full(share)), expected


def evenly(count):
    return torch.full((count,), 1 / count, dtype=torch.float64)


WEIGHTS = torch.tensor([0, 3, 0, 1, 0.5, 5.5, 0], dtype=torch.float64)
COIN = torch.tensor([0.7, 0.3], dtype=torch.float64)
DISCRETE = {
    "bernoulli": (lambda: empty().bernoulli_(0.3), COIN),
    "bernoulli of a tensor": (lambda: torch.bernoulli(full(0.3)), COIN),
    "dropout": (lambda: torch.dropout(full(1), 0.3, True) == 0, COIN),
    "randint": (lambda: torch.randint(3, 40, (COUNT,), device=DEVICE) - 3, evenly(37)),
    "random bytes": (lambda: empty(torch.uint8).random_(), evenly(256)),
    "geometric": (lambda: empty().geometric_(0.3) - 1, masses(d.Geometric(*exactly(0.3)), 60)),
    **{f"poisson {rate}": poisson_case(rate) for rate in (0.3, 11, 40, 5000)},
    **{f"binomial {count}": binomial_case(count, 0.3) for count in (7, 100, 20_000)},
    "multinomial": (lambda: WEIGHTS.float().to(DEVICE).multinomial(COUNT, True), WEIGHTS / 10),
    "multinomial by rows": (
        lambda: WEIGHTS.float().to(DEVICE).expand(COUNT, -1).multinomial(1)[:, 0],
        WEIGHTS / 10,
    ),
}


@pytest.mark.parametrize("name", DISCRETE)
def test_pearson(name):
    draw, probabilities = DISCRETE[name]
    assert_frequencies(draw(), probabilities)


def test_pairs_without_replacement():
    shares = WEIGHTS / 10
    pairs = WEIGHTS.float().to(DEVICE).expand(COUNT, -1).multinomial(2)
    expected = (shares / (1 - shares))[:, None] * shares * (1 - torch.eye(len(shares)))
    assert_frequencies(pairs[:, 0] * len(shares) + pairs[:, 1], expected.flatten())


def test_every_permutation_is_as_likely():
    orders = list(itertools.permutations(range(3)))
    drawn = torch.stack([torch.randperm(3, device=DEVICE) for _ in range(600)]).tolist()
    assert_frequencies(torch.tensor([orders.index(tuple(order)) for order in drawn]), evenly(6))
    assert torch.equal(torch.randperm(5000, device=DEVICE).cpu().sort().values, torch.arange(5000))


@pytest.mark.parametrize(
    ("draw", "complaint"),
    [
        (lambda: torch.multinomial(full(0), 1), "only zeros"),
        (lambda: torch.multinomial(full(math.nan), 1), "nan"),
        (lambda: torch.bernoulli(full(1.5)), "from 0 to 1"),
        (lambda: torch.normal(full(0), full(-1)), "0 or more"),
        (lambda: torch.poisson(full(-1)), "0 or more"),
    ],
)
def test_bad_parameters_are_reported(draw, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        draw().cpu()
