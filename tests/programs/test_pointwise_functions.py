"""Every pointwise function of the C library, with its gradients, against PyTorch's CPU."""

import re

import pytest
import torch
from library import FLOAT32, EngineError, prototypes
from programs import ROOT
from tensors import assert_same_both_ways, download, upload
from torch.nn import functional

pytestmark = pytest.mark.usefixtures("seeded")
# The engine's suites and PyTorch's tables run each function's kernel on every route.
on_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)

TABLE = (ROOT / "src/ir/functions.def").read_text()
ARITIES = {name: int(arity) for name, arity in re.findall(r"\bEXPORT\((\w+), (\d)", TABLE)}
ARITIES |= dict.fromkeys(["floor_divide", "fmod", "remainder"], 2)
ARITIES |= dict.fromkeys(["bitwise_left_shift", "bitwise_right_shift"], 2)

OF_INTEGERS = {name for name in ARITIES if re.fullmatch("bitwise_.*|gcd|lcm", name)}
TO_BOOLS = {
    name for name in ARITIES if re.fullmatch("is.*|logical_.*|signbit|eq|ne|[lg][te]", name)
}
# The operands that PyTorch cannot differentiate either.
WITHOUT_GRADIENT = {"igamma": [0], "igammac": [0], "heaviside": [0, 1], "floor_divide": [0, 1]}
DIFFERENTIABLE = sorted(
    ARITIES.keys() - OF_INTEGERS - TO_BOOLS - WITHOUT_GRADIENT.keys() - {"where"}
)

POSITIVE = "sqrt rsqrt reciprocal log log2 log10 log1p entr lgamma digamma pow div xlogy xlog1py"
DOMAINS = {
    **dict.fromkeys(POSITIVE.split(), (0.2, 4)),
    **dict.fromkeys(["tan", "asin", "acos", "atanh", "erfinv", "erfcx"], (-0.9, 0.9)),
    "acosh": (1.1, 4),
    "ndtri": (0.05, 0.95),
}


def in_pytorch(name):
    if name == "log_sigmoid":
        return functional.logsigmoid
    return next(getattr(at, name) for at in (torch, torch.special, functional) if hasattr(at, name))


def drawn(name, shape):
    return torch.empty(shape).uniform_(*DOMAINS.get(name, (-4, 4)))


def test_each_function_of_the_table_is_declared():
    declared = {name: len(parts) - 1 for name, parts in prototypes().items()}
    assert {name: declared.get(f"ag_{name}") for name in ARITIES} == ARITIES


@on_cpu
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_values_and_gradients(ag, device, name):
    inputs = [drawn(name, shape) for shape in [(5, 9), (9,), (5, 1)][: ARITIES[name]]]
    assert_same_both_ways(ag, device, getattr(ag, name), in_pytorch(name), inputs)


@on_cpu
@pytest.mark.parametrize("name", [name for name in DIFFERENTIABLE if ARITIES[name] > 1])
def test_all_operands_but_one_may_be_numbers(ag, device, name):
    for place in range(ARITIES[name]):

        def operands(x, number, place=place):
            return [x if i == place else number(0.75 + i) for i in range(ARITIES[name])]

        assert_same_both_ways(
            ag,
            device,
            lambda x: getattr(ag, name)(*operands(x, ag.number)),
            lambda x: in_pytorch(name)(*operands(x, lambda value: x.new_tensor(value))),
            [drawn(name, (40,))],
        )


@on_cpu
@pytest.mark.parametrize("name", ["igamma", "igammac"])
def test_the_incomplete_gamma_functions(ag, device, name):
    shape = torch.empty(40).uniform_(0.5, 4)
    assert_same_both_ways(
        ag,
        device,
        lambda x: getattr(ag, name)(upload(ag, device, shape), x),
        lambda x: in_pytorch(name)(shape.double(), x),
        [torch.empty(40).uniform_(0.2, 4)],
    )


@on_cpu
@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("sinc", [[0.0]]),
        ("copysign", [[0.0, 2.0], [-1.0, -0.0]]),
        ("xlogy", [[0.0, 0.0], [2.0, -1.0]]),
        ("fmax", [[1.0, torch.nan, 1.0], [torch.nan, 2.0, 1.0]]),
        ("fmin", [[1.0, torch.nan, 1.0], [torch.nan, 2.0, 1.0]]),
        ("mish", [[-200.0, 200.0]]),
    ],
)
def test_special_points(ag, device, name, operands):
    inputs = [torch.tensor(operand) for operand in operands]
    assert_same_both_ways(ag, device, getattr(ag, name), in_pytorch(name), inputs)


def assert_same_values(ag, device, name, inputs):
    with ag.scope():
        actual = download(ag, getattr(ag, name)(*(upload(ag, device, x) for x in inputs)))
    torch.testing.assert_close(actual, in_pytorch(name)(*inputs), rtol=0, atol=0, equal_nan=True)


@on_cpu
@pytest.mark.parametrize("name", [*sorted(TO_BOOLS), "heaviside"])
def test_exact_functions_of_floats(ag, device, name):
    x = torch.tensor([-torch.inf, -1.5, -0.0, 0.0, 2.0, torch.inf, torch.nan])
    assert_same_values(ag, device, name, [x, x[:, None]][: ARITIES[name]])


@on_cpu
@pytest.mark.parametrize("name", [*sorted(OF_INTEGERS), "floor_divide", "fmod", "remainder"])
def test_integers_keep_every_digit(ag, device, name):
    right = [[1], [3], [12]] if "shift" in name else [[1], [-7], [12]]
    inputs = [torch.tensor([-9, 0, 18, 2**55 + 1]), torch.tensor(right)]
    assert_same_values(ag, device, name, inputs[: ARITIES[name]])


@on_cpu
@pytest.mark.parametrize("exponent", [0.5, -0.5, 2, 3])
def test_pow_of_a_number_has_pytorchs_special_values(ag, device, exponent):
    x = torch.tensor([-torch.inf, -0.0, 0.0, 4.0, torch.inf])
    with ag.scope():
        actual = download(ag, ag.pow(upload(ag, device, x), ag.number(exponent)))
    torch.testing.assert_close(actual, x**exponent, rtol=0, atol=0, equal_nan=True)


@on_cpu
@pytest.mark.parametrize(
    ("name", "place"),
    [(name, place) for name, places in WITHOUT_GRADIENT.items() for place in places],
)
def test_a_missing_gradient_rule_is_an_error(ag, device, name, place):
    def call():
        operands = [ag.ones(device, FLOAT32, (3,)) for _ in range(2)]
        ag.require_grad(operands[place])
        return getattr(ag, name)(*operands)

    message = f"{name}: there is no gradient for the {('first', 'second')[place]} operand"
    with pytest.raises(EngineError, match=message), ag.scope():
        call()
    with ag.scope():
        ag.no_grad()
        assert download(ag, call()).allclose(in_pytorch(name)(torch.ones(3), torch.ones(3)))
