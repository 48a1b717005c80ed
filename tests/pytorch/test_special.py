"""The math library and the special functions across their ranges, against mpmath."""

import math

import mpmath as mp
import pytest
import torch
from oracle import DEVICE, agrees
from torch import special

COUNT = 60
# Relative errors, in steps of the dtype's epsilon.
ELEMENTARY, SPECIAL = 4, 64


def between(low, high):
    return lambda: torch.rand(COUNT, dtype=torch.float64) * (high - low) + low


def scales(low, high):
    return lambda: between(math.log(low), math.log(high))().exp()


def both_signs(draw):
    return lambda: draw() * (torch.arange(COUNT) % 2 * 2 - 1)


def degrees():
    return torch.arange(COUNT, dtype=torch.float64) % 12


def scaled(bessel, order, sign):
    return lambda x: bessel(order, x) * mp.exp(sign * abs(x))


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


WIDE = both_signs(scales(1e-20, 1e20))
# name: (PyTorch's, the exact one, error allowed, a size below which errors are absolute, ranges)
FUNCTIONS = {
    "sin": (torch.sin, mp.sin, ELEMENTARY, 0, [WIDE]),
    "cos": (torch.cos, mp.cos, ELEMENTARY, 0, [WIDE]),
    "tan": (torch.tan, mp.tan, ELEMENTARY, 0, [WIDE]),
    "tanh": (torch.tanh, mp.tanh, ELEMENTARY, 0, [WIDE]),
    "asin": (torch.asin, mp.asin, ELEMENTARY, 0, [between(-1, 1)]),
    "acos": (torch.acos, mp.acos, ELEMENTARY, 0, [between(-1, 1)]),
    "atan": (torch.atan, mp.atan, ELEMENTARY, 0, [both_signs(scales(1e-4, 1e4))]),
    "atan2": (torch.atan2, mp.atan2, ELEMENTARY, 0, [between(-3, 3), between(-3, 3)]),
    "sinh": (torch.sinh, mp.sinh, ELEMENTARY, 0, [both_signs(scales(1e-4, 89))]),
    "cosh": (torch.cosh, mp.cosh, ELEMENTARY, 0, [both_signs(scales(1e-4, 89))]),
    "asinh": (torch.asinh, mp.asinh, ELEMENTARY, 0, [WIDE]),
    "acosh": (torch.acosh, mp.acosh, ELEMENTARY, 0, [scales(1, 1e12)]),
    "atanh": (torch.atanh, mp.atanh, ELEMENTARY, 0, [between(-1, 1)]),
    "exp2": (torch.exp2, lambda x: 2**x, ELEMENTARY, 0, [between(-120, 120)]),
    "log2": (torch.log2, lambda x: mp.log(x, 2), ELEMENTARY, 0, [scales(1e-30, 1e30)]),
    "log10": (torch.log10, mp.log10, ELEMENTARY, 0, [scales(1e-30, 1e30)]),
    "hypot": (torch.hypot, mp.hypot, ELEMENTARY, 0, [scales(1e20, 1e30), scales(1e20, 1e30)]),
    "fmod": (torch.fmod, math.fmod, 0, 0, [WIDE, scales(1e-10, 1e10)]),
    "pow of negatives": (torch.pow, mp.power, SPECIAL, 0, [between(-9, 0), degrees]),
    "sinc": (torch.sinc, mp.sincpi, ELEMENTARY, 0, [both_signs(scales(1e-3, 1e4))]),
    "erfc": (torch.erfc, mp.erfc, SPECIAL, 0, [between(-3, 9)]),
    "erfcx": (special.erfcx, lambda x: mp.erfc(x) * mp.exp(x * x), SPECIAL, 0, [between(-8, 30)]),
    "erfinv": (torch.erfinv, mp.erfinv, SPECIAL, 0, [between(-1, 1)]),
    "ndtri": (special.ndtri, lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), SPECIAL, 0,
              [scales(1e-20, 1)]),
    "log_ndtr": (special.log_ndtr, lambda x: mp.log(mp.ncdf(x)), SPECIAL, 0, [between(-40, 4)]),
    "lgamma": (torch.lgamma, mp.loggamma, SPECIAL, 0, [scales(1e-3, 1e3)]),
    "lgamma of negatives": (torch.lgamma, lambda x: mp.log(abs(mp.gamma(x))), SPECIAL, 1,
                            [between(-30, 0)]),
    "digamma": (torch.digamma, mp.digamma, SPECIAL, 1, [between(-20, 40)]),
    "trigamma": (lambda x: x.polygamma(1), lambda x: mp.psi(1, x), SPECIAL, 0, [between(-9, 40)]),
    "polygamma": (lambda x: x.polygamma(4), lambda x: mp.psi(4, x), SPECIAL, 0, [scales(0.1, 1e3)]),
    "zeta": (special.zeta, mp.zeta, SPECIAL, 0, [between(1.1, 9), scales(0.1, 100)]),
    "igamma": (torch.igamma, lambda a, x: 1 - upper_gamma(a, x), SPECIAL, 1,
               [scales(0.01, 50), scales(0.01, 50)]),
    "igammac": (torch.igammac, upper_gamma, SPECIAL, 1,
                [between(900, 1100), between(900, 1100)]),
    "j0": (special.bessel_j0, lambda x: mp.besselj(0, x), SPECIAL, 0.2, [between(-40, 40)]),
    "j1": (special.bessel_j1, lambda x: mp.besselj(1, x), SPECIAL, 0.2, [between(-40, 40)]),
    "y0": (special.bessel_y0, lambda x: mp.bessely(0, x), SPECIAL, 0.2, [scales(1e-3, 100)]),
    "y1": (special.bessel_y1, lambda x: mp.bessely(1, x), SPECIAL, 0.2, [scales(1e-3, 100)]),
    "i0": (torch.i0, lambda x: mp.besseli(0, x), SPECIAL, 0, [between(-80, 80)]),
    "i1e": (special.i1e, scaled(mp.besseli, 1, -1), SPECIAL, 0, [both_signs(scales(1e-3, 1e3))]),
    "k0": (special.modified_bessel_k0, lambda x: mp.besselk(0, x), SPECIAL, 0, [scales(1e-6, 80)]),
    "k1": (special.scaled_modified_bessel_k1, scaled(mp.besselk, 1, 1), SPECIAL, 0,
           [scales(1e-3, 1e3)]),
    "airy": (special.airy_ai, mp.airyai, SPECIAL, 0.5, [between(-14, 6)]),
    "chebyshev": (special.chebyshev_polynomial_u, lambda x, n: mp.chebyu(int(n), x), SPECIAL, 2,
                  [between(-2, 2), degrees]),
    "legendre": (special.legendre_polynomial_p, lambda x, n: mp.legendre(int(n), x), SPECIAL, 1,
                 [between(-1, 1), degrees]),
}  # fmt: skip


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_accuracy(name, dtype, fallbacks):
    function, exact, steps, floor, ranges = FUNCTIONS[name]
    arguments = [draw().to(dtype) for draw in ranges]
    with mp.workdps(50):
        points = zip(*(x.tolist() for x in arguments), strict=True)
        wanted = [float(exact(*map(mp.mpf, point))) for point in points]
    expected = torch.tensor(wanted, dtype=torch.float64)
    actual = function(*(x.to(DEVICE) for x in arguments)).cpu().double()
    errors = (actual - expected).abs() / expected.abs().clamp(min=floor or 1e-300)
    assert errors.max().item() / torch.finfo(dtype).eps <= steps
    assert dtype == torch.float64 or not fallbacks()


def test_logarithms_of_powers_are_whole():
    agrees(torch.log2, 2.0 ** torch.arange(-100, 100), rtol=0, atol=0)
    exponents = torch.arange(-6.0, 11)
    assert torch.equal((10 ** exponents.double()).float().to(DEVICE).log10().cpu(), exponents)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64], ids=str)
def test_integer_division_of_every_sign(dtype):
    info = torch.iinfo(dtype)
    numbers = torch.tensor([info.min + 1, -100, -7, -2, -1, 1, 2, 7, 100, info.max], dtype=dtype)

    def divide(x, y):
        return x // y, x % y, x.fmod(y), x.div(y, rounding_mode="trunc"), x.gcd(y)

    agrees(divide, numbers[:, None], numbers)


def test_dividing_integers_by_zero_is_reported():
    numbers = torch.tensor([3, 0], device=DEVICE)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        (numbers // numbers).cpu()
    assert (numbers + 1).tolist() == [4, 1]
