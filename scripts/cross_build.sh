#!/bin/sh
# Usage: cross_build.sh TARGET [CMAKE OPTION]...
# Builds for one of zig's targets into build/cross/TARGET, with warnings as errors. It leaves out
# what would need that target's libraries: the Vulkan route, safetensors and the examples.
set -eu
cd "$(dirname "$0")/.."
target=$1
shift

zig=$(build/venv/bin/python -c 'import ziglang; print(ziglang.__path__[0])')/zig
export ZIG_GLOBAL_CACHE_DIR="$PWD/build/cross/cache" ZIG_LOCAL_CACHE_DIR="$PWD/build/cross/cache"
exec scripts/build.sh "build/cross/$target" --no-warn-unused-cli \
    -DCMAKE_TOOLCHAIN_FILE=cmake/zig.cmake -DZIG="$zig" -DZIG_TARGET="$target" \
    -DANYGPU_VULKAN=OFF -DANYGPU_FILES=OFF -DANYGPU_WERROR=ON "$@"
