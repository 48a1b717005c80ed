"""What scripts/test_mac_builds.sh links for macOS."""

import re
from pathlib import Path

import mach_o
import pytest

ROOT = Path(__file__).resolve().parents[2]
PROCESSORS = {"aarch64": mach_o.ARM64, "x86_64": mach_o.X86_64}
LIBRARY, COMMAND = "lib/libanygpu.dylib", "bin/anygpu"
KINDS = {LIBRARY: mach_o.LIBRARY, COMMAND: mach_o.EXECUTABLE}
SYSTEM = "/usr/lib/libSystem.B.dylib"
LINKERS_OWN = {"__dso_handle", "_mh_dylib_header"}

each_processor = pytest.mark.parametrize("processor", PROCESSORS)
each_file = pytest.mark.parametrize("file", KINDS)


def read(processor, file):
    return mach_o.MachO(ROOT / f"build/cross/{processor}-macos.12.3" / file)


@each_processor
@each_file
def test_it_is_for_macos_12_3(processor, file):
    built = read(processor, file)
    assert built.magic == mach_o.MAGIC
    assert (built.processor, built.kind) == (PROCESSORS[processor], KINDS[file])
    assert built.oldest_system() == (mach_o.MACOS, 12, 3)


@each_file
def test_apple_silicon_gets_the_signature_that_it_requires(file):
    assert read("aarch64", file).commands[mach_o.SIGNATURE]


@each_processor
def test_the_library_needs_only_the_system(processor):
    library = read(processor, LIBRARY)
    resolved = mach_o.NO_UNDEFINED_SYMBOLS | mach_o.TWO_LEVEL_NAMES
    assert library.flags & resolved == resolved
    assert library.names(mach_o.LOAD_LIBRARY) == [SYSTEM]
    assert set(library.imports().values()) == {SYSTEM}


@each_processor
def test_the_library_exports_the_public_functions_and_the_shims_one_entry(processor):
    needing_jansson = {"safetensors.h", "checkpoint.h"}  # which a cross build lacks
    paths = (ROOT / "include/anygpu").iterdir()
    headers = "".join(path.read_text() for path in paths if path.name not in needing_jansson)
    public = set(re.findall(r"^AG_API [^(]*\b(ag_\w+)\(", headers, re.M))
    assert read(processor, LIBRARY).exports() - LINKERS_OWN == public | {"ag_private_bridge"}
    assert "ag_matmul" in public


@each_processor
def test_the_command_needs_only_the_library_and_the_system(processor):
    imports = read(processor, COMMAND).imports()
    assert imports["ag_doctor"].endswith("/libanygpu.0.dylib")
    assert set(imports.values()) == {imports["ag_doctor"], SYSTEM}


def test_pytorchs_mac_wheel_exports_all_that_the_shim_needs_of_it():
    """The shim is linked with dynamic lookup, so only an import would find a missing symbol."""
    in_pytorchs_namespaces = re.compile(r"N[KO]?(2at|3c10|4c10d|5torch|6caffe2)")
    imports = mach_o.MachO(ROOT / "build/cross/shim.o").imports()
    needed = set(filter(in_pytorchs_namespaces.search, imports))
    assert len(needed) > 100
    for name in ("libc10.dylib", "libtorch_cpu.dylib"):
        needed -= mach_o.MachO(ROOT / "build/cross/mac_torch/torch/lib" / name).exports()
    assert not needed
