#!/bin/sh
# Runs Vulkan's kernels for matrix units without a GPU. That takes a newer lavapipe than Debian 12
# has.
set -eu
cd "$(dirname "$0")/.."
prefix=$PWD/build/new_vulkan

status=0
scripts/conda_install.sh build/new_vulkan mesa-lavapipe || status=$?
if [ $status = 3 ]; then
    echo "Vulkan's matrix units were not tested: that takes micromamba or conda." >&2
    exit 0
fi
[ $status = 0 ] || exit $status

scripts/build.sh build/matrix_units -DANYGPU_TESTS=ON \
    -DANYGPU_MATRIX_DRIVER="$(echo "$prefix"/share/vulkan/icd.d/lvp_*.json)"
ctest -j2 --output-on-failure --no-tests=error --test-dir build/matrix_units -R 'matrix_units$'
