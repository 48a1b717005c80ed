#!/bin/sh
# Usage: test_other_platforms.sh [CTEST OPTION]...
# From Linux, links the library for both kinds of Mac, and runs the suites on an emulated Arm.
set -eu
cd "$(dirname "$0")/.."
scripts/install_packages.sh cross
scripts/install_python_tools.sh tools cross

# Nothing here can run these, so optimising them would be wasted.
scripts/cross_build.sh aarch64-macos.12.3 -DCMAKE_C_FLAGS_RELEASE=-O0
scripts/cross_build.sh x86_64-macos.12.3 -DCMAKE_C_FLAGS_RELEASE=-O0
scripts/cross_build.sh aarch64-linux-gnu -DANYGPU_TESTS=ON

ctest -j2 --output-on-failure --no-tests=error --test-dir build/cross/aarch64-linux-gnu "$@"
build/venv/bin/python -m pytest tests/cross
