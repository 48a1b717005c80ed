"""Installing with pip, outside the checkout and without PyTorch at build time."""

import importlib.util
import re
import sys
import zipfile
from pathlib import Path

import pytest

from routes import GPU

ROOT = Path(__file__).parents[2]
VERSION = re.search(r"project\(anygpu VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]

TRAINS = """
import torch
torch.manual_seed(0)
model = torch.nn.Linear(4, 1).cuda()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
x = torch.randn(32, 4, device="mps")
for _ in range(100):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(x), x[:, :1])
    loss.backward()
    optimizer.step()
print(loss.device, loss.item() < 0.01)
"""

UNAFFECTED = """
import sys, torch
print("anygpu" in sys.modules, torch._C._get_privateuse1_backend_name())
"""


@pytest.fixture
def succeed(run):
    def succeed(*command, **changes):
        result = run(*command, timeout=1200, **{"PYTHONPATH": None} | changes)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return succeed


@pytest.fixture
def programs(succeed, tmp_path):
    """The programs of a new environment."""
    succeed(sys.executable, "-m", "venv", "environment")
    return tmp_path / "environment/bin"


@pytest.fixture
def check_installation(run, succeed, programs, tmp_path):
    def check():
        (tmp_path / "train.py").write_text(TRAINS)
        without_torch = run(programs / "anygpu", "run", "train.py", PYTHONPATH=None)
        assert "pip install torch" in without_torch.stderr
        assert "float32 matmul" in succeed(programs / "anygpu", "doctor")
        borrowed = Path(importlib.util.find_spec("torch").origin).parents[1]
        trained = succeed(programs / "anygpu", "run", "train.py", PYTHONPATH=borrowed)
        assert trained == "cuda:0 True\n"
        hides_path = f"PYTHONPATH='{borrowed}' '{programs}/python' train.py"
        assert succeed(programs / "anygpu", "run", "sh", "-c", hides_path) == trained
        plain = succeed(programs / "python", "-c", UNAFFECTED, PYTHONPATH=borrowed)
        assert plain == "False privateuseone\n"

    return check


@pytest.mark.slow
def test_a_wheel(succeed, programs, check_installation, tmp_path):
    without_zlib = "-DCMAKE_DISABLE_FIND_PACKAGE_ZLIB=ON"
    succeed(programs / "pip", "wheel", "--no-deps", ROOT, CMAKE_ARGS=without_zlib)
    (wheel,) = tmp_path.glob(f"anygpu-{VERSION}-py3-none-*.whl")
    assert not wheel.name.endswith("-any.whl")
    names = zipfile.ZipFile(wheel).namelist()
    folders = {name.partition("/")[0] for name in names}
    assert folders == {"anygpu", "anygpu_bench", "anygpu_launcher", f"anygpu-{VERSION}.dist-info"}
    assert "anygpu/py.typed" in names
    succeed(programs / "pip", "install", wheel)
    check_installation()


@pytest.mark.slow
def test_a_release_needs_no_compiler(succeed, programs, tmp_path):
    succeed(ROOT / "scripts/build_wheel.sh", "dist", sys.executable)
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert "manylinux" in wheel.name or "macosx" in wheel.name
    succeed(programs / "pip", "install", wheel)
    (tmp_path / "train.py").write_text(TRAINS)
    bare = {"PATH": programs, "CXX": None, "ANYGPU_CACHE": tmp_path / "cache"}
    bare["PYTHONPATH"] = Path(importlib.util.find_spec("torch").origin).parents[1]
    bare["ANYGPU_DEVICE"] = GPU
    assert succeed(programs / "anygpu", "run", "train.py", **bare) == "cuda:0 True\n"
    assert not (tmp_path / "cache/pytorch").exists()


@pytest.mark.slow
def test_a_git_address(succeed, programs, check_installation):
    succeed(programs / "pip", "install", f"git+{ROOT.as_uri()}")
    check_installation()


def configure_without_any_header(run, folder, vulkan):
    nowhere = [f"-DCMAKE_FIND_ROOT_PATH={folder}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    options = ["-DSKBUILD=2", f"-DANYGPU_VULKAN={vulkan}", *nowhere]
    return run("cmake", "-S", ROOT, "-B", "build", *options)


def test_one_message_names_all_missing_system_packages(run, tmp_path):
    result = configure_without_any_header(run, tmp_path, "ON")
    assert result.stderr.count("CMake Error") == 1
    assert re.search(r"install \S*vulkan\S* glslang.*$", result.stderr, re.M)


def test_as_on_a_mac_it_needs_no_system_package(run, tmp_path):
    result = configure_without_any_header(run, tmp_path, "AUTO")
    assert result.returncode == 0, result.stderr


def test_a_prefix_supplies_glslang_and_its_run_path_even_after_a_build_without(succeed, tmp_path):
    prefix = tmp_path / "prefix"
    library = prefix / "lib" / ("libglslang.dylib" if sys.platform == "darwin" else "libglslang.so")
    headers = ["vulkan/vulkan_core.h", "glslang/Include/glslang_c_interface.h"]
    for file in [library, *(prefix / "include" / header for header in headers)]:
        file.parent.mkdir(parents=True)
        file.touch()
    configure = ["cmake", "-S", ROOT, "-B", "build", "-GNinja", "-DSKBUILD=2"]
    succeed(*configure)
    succeed(*configure, CMAKE_PREFIX_PATH=prefix)
    commands = succeed("ninja", "-C", "build", "-t", "commands", "anygpu")
    assert f"-isystem {prefix}/include" in commands
    assert f"-L{prefix}/lib" in commands  # how CMake links a library that has no name inside it
    assert f"-rpath,{prefix}/lib" in commands
