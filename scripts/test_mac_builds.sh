#!/bin/sh
# From Linux, links the library for both kinds of Mac.
set -eu
cd "$(dirname "$0")/.."
scripts/install_python_tools.sh tools cross

# Nothing here can run these, so optimising them would be wasted.
scripts/cross_build.sh aarch64-macos.12.3 -DCMAKE_C_FLAGS_RELEASE=-O0
scripts/cross_build.sh x86_64-macos.12.3 -DCMAKE_C_FLAGS_RELEASE=-O0
build/venv/bin/python -m pytest tests/cross/test_macos.py
