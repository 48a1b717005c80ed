"""The mnist program on the Metal back end, against the double of tests/metal."""

import re

import pytest
from idx_files import make_files, write_files
from programs import ROOT, mnist

DOUBLE = ROOT / "build/metal_double"

pytestmark = pytest.mark.skipif(not DOUBLE.exists(), reason="the double is for x86-64 Linux")


def train(folder, **settings):
    result = mnist("--data", folder, "--epochs", 3, "--seed", 1, **settings)
    assert result.returncode == 0, result.stderr
    assert "falls back" not in result.stderr
    losses = re.findall(r"loss (\S+) .* accuracy", result.stdout)
    return result.stdout, [float(loss) for loss in losses]


@pytest.mark.parametrize(
    ("mac", "gpu"),
    [
        ("m1", "Apple M1"),
        ("radeon", "Radeon Pro 555"),
        pytest.param("radeon,refused_int64", "Radeon Pro 555", marks=pytest.mark.slow),
    ],
)
def test_metal_is_the_default_and_trains_as_cpu_does(tmp_path, mac, gpu):
    write_files(tmp_path, make_files(2 * 64, 20))
    _, expected = train(tmp_path)
    output, losses = train(
        tmp_path, ANYGPU_DEVICE="", LD_LIBRARY_PATH=str(DOUBLE), METAL_DOUBLE=mac
    )
    assert output.startswith("Training on metal")
    assert gpu in output
    assert losses[2] < losses[0]
    # The last of four printed decimals may round either way.
    assert losses == pytest.approx(expected, abs=1.5e-4)
