"""Includes point only down the table of layers in docs/architecture.md."""

import re

import pytest
from programs import ROOT

PROGRAMS = ("cli/", "examples/", "bench/")
PUBLIC = "include/anygpu/"
ROWS = re.findall(r"^\| (`\S+/`[^|]*)\|", (ROOT / "docs/architecture.md").read_text(), re.M)
DEPTHS = {folder: depth for depth, row in enumerate(ROWS) for folder in re.findall("`(.+?)`", row)}


def layer_of(path):
    (layer,) = (folder for folder in DEPTHS if path.relative_to(ROOT).as_posix().startswith(folder))
    return layer


def may_include(layer, other):
    if layer in PROGRAMS:
        return other in (*PROGRAMS, PUBLIC)
    return layer == other or (DEPTHS[other] > DEPTHS[layer] and other not in PROGRAMS)


def wrong_includes(path, text):
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.M):
        places = (path.parent, ROOT / "src", ROOT / "include", ROOT / "examples", ROOT)
        found = [(place / name).resolve() for place in places if (place / name).exists()]
        if found and not may_include(layer_of(path), layer_of(found[0])):
            yield f"{path.relative_to(ROOT)} includes {name}"


def test_no_include_points_up():
    tops = {folder.split("/")[0] for folder in DEPTHS}
    paths = [path for top in tops for path in (ROOT / top).rglob("*")]
    sources = [path for path in paths if path.suffix in {".c", ".h", ".cpp", ".def"}]
    assert {layer_of(path) for path in sources} == DEPTHS.keys() - {"python/"}
    assert [line for path in sources for line in wrong_includes(path, path.read_text())] == []


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("src/stream/new.c", "ops/core/creation.h"),
        ("src/base/new.c", "../ir/layout.h"),
        ("examples/new.c", "base/error.h"),
        ("include/anygpu/new.h", "base/error.h"),
        ("pytorch/new.cpp", "support/die.h"),
    ],
)
def test_one_that_did_would_be_found(path, name):
    assert list(wrong_includes(ROOT / path, f'#include "{name}"')) == [f"{path} includes {name}"]
