"""The shared library, as a program that loads it sees it."""

import pytest
from library import FLOAT32, EngineError
from programs import GPU


@pytest.mark.parametrize("operator", ["add", "matmul"])
def test_mismatched_shapes_are_named_in_one_line(ag, device, operator):
    with pytest.raises(EngineError, match=r"\A.*\[2, 3\].*\[4, 5\].*\Z"), ag.scope():
        getattr(ag, operator)(ag.ones(device, FLOAT32, (2, 3)), ag.ones(device, FLOAT32, (4, 5)))


@pytest.mark.parametrize("operator", ["add", "matmul"])
def test_different_devices_are_named_in_one_line(ag, operator):
    devices = ag.device_open(b"cpu"), ag.device_open(GPU.encode())
    with pytest.raises(EngineError, match=rf"\A.*cpu.*{GPU}:0.*\Z"), ag.scope():
        getattr(ag, operator)(*(ag.ones(device, FLOAT32, (2, 2)) for device in devices))
