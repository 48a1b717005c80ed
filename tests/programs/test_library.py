"""The shared library, as a program that loads it sees it."""

import re
import subprocess
import sys

import pytest
from library import FLOAT32, PATH, EngineError
from programs import GPU, ROOT


def test_it_exports_the_public_functions_and_the_shims_one_entry():
    flags = ["-gU"] if sys.platform == "darwin" else ["--dynamic", "--defined-only"]
    listing = subprocess.check_output(["nm", *flags, PATH], text=True)
    exported = {line.split()[-1].removeprefix("_") for line in listing.splitlines()}
    headers = "".join(path.read_text() for path in (ROOT / "include/anygpu").iterdir())
    public = set(re.findall(r"^AG_API [^(]*\b(ag_\w+)\(", headers, re.M))
    assert exported == public | {"ag_private_bridge"}
    assert "ag_matmul" in exported


@pytest.mark.parametrize("operator", ["add", "matmul"])
def test_mismatched_shapes_are_named_in_one_line(ag, device, operator):
    with pytest.raises(EngineError, match=r"\A.*\[2, 3\].*\[4, 5\].*\Z"), ag.scope():
        getattr(ag, operator)(ag.ones(device, FLOAT32, (2, 3)), ag.ones(device, FLOAT32, (4, 5)))


@pytest.mark.parametrize("operator", ["add", "matmul"])
def test_different_devices_are_named_in_one_line(ag, operator):
    devices = ag.device_open(b"cpu"), ag.device_open(GPU.encode())
    with pytest.raises(EngineError, match=rf"\A.*cpu.*{GPU}:0.*\Z"), ag.scope():
        getattr(ag, operator)(*(ag.ones(device, FLOAT32, (2, 2)) for device in devices))
