#!/bin/sh
# Usage: test_matrix_units.sh [--brief]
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

scripts/build.sh build -DANYGPU_TESTS=ON
VK_ICD_FILENAMES=$(echo "$prefix"/share/vulkan/icd.d/lvp_*.json)
# Wide heads unroll into kernels that LLVM is very slow to optimize.
export VK_ICD_FILENAMES GALLIVM_PERF=nopt ANYGPU_DEVICE=vulkan ANYGPU_TEST_VARIANT=matrix_units \
    ANYGPU_CACHE="$prefix/cache" ANYGPU_PROFILES="$prefix/none" MESA_SHADER_CACHE_DIR="$prefix/cache" \
    XDG_RUNTIME_DIR="$prefix"

# Each line is a suite, and a pattern for its tests.
# shellcheck disable=SC2016 # the inner shell expands them
if [ "${1:-}" = --brief ]; then
    printf '%s\n' 'attention float16' 'conv matrix_unit_tiles' 'matmul matrix_unit_tiles'
else
    printf '%s *\n' attention conv matmul packed
fi | xargs -n 2 -P 2 sh -c 'exec "build/bin/test_$0" "$1"'
