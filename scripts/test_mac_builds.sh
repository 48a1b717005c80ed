#!/bin/sh
# From Linux, links the library for both kinds of Mac, and compiles the shim for Apple silicon.
set -eu
cd "$(dirname "$0")/.."
scripts/install_python_tools.sh tools cross

# Nothing here can run these, so optimising them would be wasted.
scripts/cross_build.sh aarch64-macos.12.3 -DCMAKE_C_FLAGS_RELEASE=-O0
scripts/cross_build.sh x86_64-macos.12.3 -DCMAKE_C_FLAGS_RELEASE=-O0

# The oldest supported PyTorch exports the least.
wheel=build/cross/mac_torch
if ! cmp -s scripts/requirements/pytorch.txt $wheel/pytorch.txt; then
    rm -rf $wheel
    build/venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
        --platform macosx_14_0_arm64 --target $wheel "$(grep -o '^torch==[0-9.]*' \
        scripts/requirements/pytorch.txt)"
    cp scripts/requirements/pytorch.txt $wheel
fi
target=aarch64-macos.13.0
printf '#include "%s"\n' pytorch/*.cpp pytorch/*/*.cpp >build/cross/shim.cpp
ZIG_GLOBAL_CACHE_DIR="$PWD/build/cross/cache" build/venv/bin/python -m ziglang c++ -target $target \
    -std=c++20 -O0 -g0 -fno-sanitize=all -w -DNDEBUG -I . -I include -I src \
    -I build/cross/aarch64-macos.12.3/src -isystem $wheel/torch/include \
    -c build/cross/shim.cpp -o build/cross/shim.o

build/venv/bin/python -m pytest tests/cross/test_macos.py
