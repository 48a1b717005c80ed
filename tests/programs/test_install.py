"""`make install`, and programs that are built against it outside the tree."""

import os
import re
import shlex
import sys

import pytest
from library import prototypes
from programs import GPU, ROOT, run

PROGRAM = """
#include <anygpu/anygpu.h>

int main(void) {
    ag_scope_begin();
    ag_tensor *x = ag_full(ag_default_device(), AG_FLOAT32, AG_DIMS(2, 3), 7);
    ag_named_tensor total = {"total", ag_sum(ag_cat(AG_TENSORS(x, x), 0), AG_ALL, false)};
    ag_safetensors_write("total.safetensors", &total, 1, NULL, 0);
    printf("%g on %s", ag_item(total.tensor), ag_device_route(ag_device_of(x)));
    return ag_scope_end();
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(outside C)
find_package(anygpu 0.1 REQUIRED)
add_executable(program program.c)
target_link_libraries(program PRIVATE anygpu::{})
"""
STRICT = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-pedantic", "-Werror"]
COMPILERS = {"c": ["cc", "-std=c11", *STRICT], "cpp": ["c++", "-std=c++11", *STRICT]}


def call(*command, folder=None, **settings):
    result = run(command, os.environ | settings, cwd=folder)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Staged as a package is, and then moved."""
    folder = tmp_path_factory.mktemp("installed")
    call("scripts/install.sh", folder=ROOT, DESTDIR=str(folder), PREFIX="/it's $HOME")
    return (folder / "it's $HOME").rename(folder / "my prefix")


def package_flags(prefix, *options):
    settings = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    return shlex.split(call("pkg-config", "--cflags", "--libs", *options, "anygpu", **settings))


def build(prefix, folder, source, language="c", flags=None):
    (folder / f"program.{language}").write_text(source)
    flags = flags or [*package_flags(prefix), f"-Wl,-rpath,{prefix}/lib"]
    call(*COMPILERS[language], f"program.{language}", "-o", "program", *flags, folder=folder)
    return folder / "program"


def assert_runs(program, is_static=False):
    for route in ("cpu", GPU):
        assert call(program, folder=program.parent, ANYGPU_DEVICE=route) == f"84 on {route}"
    assert (b"libanygpu" not in program.read_bytes()) == is_static


@pytest.mark.parametrize("language", COMPILERS)
def test_pkg_config(prefix, tmp_path, language):
    assert_runs(build(prefix, tmp_path, PROGRAM, language))


def test_pkg_config_for_the_static_library(prefix, tmp_path):
    archive = prefix / "lib/libanygpu.a"
    flags = [archive if flag == "-lanygpu" else flag for flag in package_flags(prefix, "--static")]
    assert_runs(build(prefix, tmp_path, PROGRAM, flags=flags), is_static=True)


@pytest.mark.parametrize("target", ["anygpu", "anygpu_static"])
def test_cmake(prefix, tmp_path, target):
    (tmp_path / "program.c").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(target))
    call("cmake", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", ".", folder=tmp_path)
    call("cmake", "--build", tmp_path)
    assert_runs(tmp_path / "program", is_static=target != "anygpu")


def test_the_command_finds_its_library(prefix):
    assert "cpu" in call(prefix / "bin/anygpu", "doctor", ANYGPU_DEVICE="cpu")


@pytest.mark.parametrize("is_static", [False, True])
def test_it_exports_the_public_functions_and_the_shims_one_entry(prefix, is_static):
    on_a_mac = sys.platform == "darwin"
    suffix = "a" if is_static else "dylib" if on_a_mac else "so"
    flags = ["-gU"] if on_a_mac else ["--defined-only", "--extern-only" if is_static else "-D"]
    listing = call("nm", *flags, prefix / f"lib/libanygpu.{suffix}")
    exported = set(re.findall(r"^\w+ \w _?(\S+)$", listing, re.M))
    assert exported == {*prototypes(), "ag_private_bridge"}


@pytest.mark.parametrize("language", COMPILERS)
def test_each_header_stands_alone(prefix, tmp_path, language):
    names = [path.name for path in (ROOT / "include/anygpu").iterdir()]
    for name in names:
        (tmp_path / f"{name}.{language}").write_text(f"#include <anygpu/{name}>\n")
    call(*COMPILERS[language], "-fsyntax-only", f"-I{prefix}/include", *tmp_path.iterdir())


def test_the_tutorial_prints_what_it_says(prefix, tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    lessons = re.findall(r"^```c\n(.*?)^```\n\n```text\n(.*?)^```", page, re.M | re.S)
    assert len(lessons) == page.count("```c\n") == 5
    for source, output in lessons:
        program = build(prefix, tmp_path, source)
        assert call(program, folder=tmp_path, ANYGPU_DEVICE="cpu") == output


def test_the_readmes_program_runs(prefix, tmp_path):
    (source,) = re.findall(r"^```c\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    output = call(build(prefix, tmp_path, source), ANYGPU_DEVICE="cpu")
    assert len(re.findall(r"\d\.\d{4}", output)) == 6
