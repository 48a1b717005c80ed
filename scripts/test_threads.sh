#!/bin/sh
# Runs the suites in which threads share a device under ThreadSanitizer.
set -eu
cd "$(dirname "$0")/.."

scripts/install_packages.sh clang-runtime
CC=clang scripts/build.sh build/threads -DANYGPU_TESTS=ON -DANYGPU_SANITIZE=thread \
    -DCMAKE_BUILD_TYPE=RelWithDebInfo
ctest -j2 --output-on-failure --no-tests=error --test-dir build/threads -R '\.(threads|spilling)$'
