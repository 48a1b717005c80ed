import os

import pytest
from idx_files import make_files, write_files
from library import Library
from machine import Machine
from programs import GPU


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    """Keep the user's settings out of the tests, and the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("ANYGPU_")]:
            patch.delenv(name)
        patch.setenv("ANYGPU_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("ANYGPU_PROFILES", str(tmp_path_factory.mktemp("profiles")))
        yield


@pytest.fixture
def data(tmp_path):
    """A folder of four tiny, valid files."""
    return write_files(tmp_path / "data", make_files(train=8, test=4))


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "a machine")


@pytest.fixture(scope="session")
def ag():
    return Library()


@pytest.fixture(params=["cpu", GPU])
def device(request, ag):
    return ag.device_open(request.param.encode())


@pytest.fixture
def seeded():
    import torch  # slow to load, and most tests here do without

    torch.manual_seed(0)
