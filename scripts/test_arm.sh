#!/bin/sh
# From Linux, runs the suites on an emulated Arm.
set -eu
cd "$(dirname "$0")/.."
scripts/install_packages.sh cross
scripts/install_python_tools.sh tools cross

scripts/cross_build.sh aarch64-linux-gnu -DANYGPU_TESTS=ON
ctest -j2 --output-on-failure --no-tests=error --test-dir build/cross/aarch64-linux-gnu
build/venv/bin/python -m pytest tests/cross/test_arm.py
