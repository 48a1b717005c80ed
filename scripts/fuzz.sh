#!/bin/sh
# Usage: fuzz.sh LIBFUZZER_OPTION...
# Runs each fuzz target, two at a time, from an empty corpus. A finding is left in build/fuzz.
set -eu
cd "$(dirname "$0")/.."
dictionary=$PWD/tests/fuzz/words.dict

scripts/install_packages.sh clang-runtime
CC=clang scripts/build.sh build/fuzz -DANYGPU_FUZZ=ON -DANYGPU_VULKAN=OFF -DANYGPU_EXAMPLES=OFF \
    -DANYGPU_SANITIZE=address,undefined,fuzzer-no-link -DCMAKE_BUILD_TYPE=Debug
cd build/fuzz
# shellcheck disable=SC2016
printf '%s\n' bin/fuzz_* | xargs -P 2 -I TARGET sh -c '
    log=$(basename "$0").log
    if "$0" -max_len=512 -timeout=60 -close_fd_mask=1 "$@" 2>"$log"; then
        echo "$0: $(tail -n 1 "$log")"
    else
        tail -n 60 "$log" && exit 1
    fi' TARGET -dict="$dictionary" "$@"
