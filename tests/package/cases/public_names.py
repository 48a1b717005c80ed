"""Every public name of PyTorch's modules for GPUs works, or refuses in one sentence of ours."""

import contextlib
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.filterwarnings("ignore")

PACKAGES = [torch.cuda, torch.mps, torch.accelerator]
BACKENDS = ["cuda", "cudnn", "cusparselt", "mha", "miopen", "mps"]


def modules():
    for package in PACKAGES:
        yield package
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if "._" not in found.name:
                yield importlib.import_module(found.name)
    for name in BACKENDS:
        yield importlib.import_module(f"torch.backends.{name}")


def public_names(module):
    inner = getattr(module, "m", module)  # some are wrapped, to give them properties
    defined = [
        name
        for name, value in vars(inner).items()
        if getattr(value, "__module__", None) == inner.__name__
    ]
    names = getattr(inner, "__all__", defined)
    return [name for name in names if not name.startswith("_") and hasattr(module, name)]


def ones():
    return torch.ones(1, 2, 8, 8, device="cuda", dtype=torch.float16)


ARGUMENTS = {
    "code": lambda: 0,
    "cuda_graph": torch.cuda.CUDAGraph,
    "debug_mode": lambda: 0,
    "device": lambda: 0,
    "device_index": lambda: 0,
    "enabled": lambda: True,
    "fraction": lambda: 1.0,
    "inputs": lambda: [ones()],
    "major": lambda: 14,
    "minor": lambda: 0,
    "msg": lambda: "a mark",
    "new_state": torch.cuda.get_rng_state,
    "new_states": torch.cuda.get_rng_state_all,
    "obj": ones,
    "params": lambda: torch.backends.cuda.SDPAParams(ones(), ones(), ones(), None, 0, False, False),
    "res": lambda: 0,
    "seed": lambda: 1,
    "stream": torch.cuda.current_stream,
    "tensor": ones,
    "tensors": lambda: [ones()],
    "value": lambda: True,
}
# Where the names of the parameters do not say enough.
CALLS = {
    "SDPAParams": lambda _: ARGUMENTS["params"](),
    "broadcast": lambda call: call(ones(), [0]),
    "broadcast_coalesced": lambda call: call([ones()], [0]),
    "custom_bwd": lambda call: call(print),
    "make_graphed_callables": lambda call: call(torch.sin, (ones().requires_grad_(),)),
    "reduce_add_coalesced": lambda call: call([[ones()]]),
    "scatter": lambda call: call(ones(), [0]),
}
# The classes of objects that PyTorch makes for itself.
INTERNAL = re.compile(r"cuFFT.*|.*Module")


def call(name, function):
    if name in CALLS:
        return CALLS[name](function)
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        parameters = []
    required = [
        each.name
        for each in parameters
        if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
    ]
    return function(*(ARGUMENTS.get(name, lambda: 0)() for name in required))


@pytest.mark.parametrize("module", list(modules()), ids=lambda module: module.__name__)
def test_each_name_works_or_refuses(module):
    failures = {}
    for name in public_names(module):
        value = getattr(module, name)
        if not callable(value) or INTERNAL.fullmatch(name):
            continue
        try:
            result = call(name, value)
            if isinstance(result, contextlib.AbstractContextManager):
                with result:
                    pass
        except Exception as error:
            if not re.fullmatch(r"anygpu: \S+ is not available on this device", str(error)):
                failures[name] = repr(error)
    assert not failures, str(failures)


def test_what_scripts_rely_on_does_not_refuse():
    cuda = torch.cuda
    assert cuda.get_device_capability() == (8, 0)
    assert cuda.get_arch_list() == ["sm_80"]
    assert cuda.get_device_properties("cuda").total_memory == cuda.mem_get_info()[1]
    assert (cuda.is_bf16_supported(), cuda.is_initialized()) == (True, True)
    assert torch.backends.cuda.can_use_flash_attention(ARGUMENTS["params"]())
    with torch.backends.cudnn.flags(enabled=False, benchmark=True):
        assert (torch.backends.cudnn.enabled, torch.backends.cudnn.benchmark) == (False, True)
    torch.backends.cuda.cufft_plan_cache[0].clear()


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it is Linux that lists libraries")
def test_no_driver_has_been_started():
    assert torch.anygpu.stats()["route"] == "cpu"
    assert "/dev/nvidia" not in Path("/proc/self/maps").read_text()
