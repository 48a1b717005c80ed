#!/bin/sh
# Usage: build_release.sh FOLDER
# Builds a wheel with a shim for the last patch of each supported PyTorch, and tries it with each.
set -eu
cd "$(dirname "$0")/.."
folder=$1
set --

for release in 2.11 2.12 2.13 2.14 2.15 2.16; do
    python3 -m venv --clear "build/torch-$release"
    "build/torch-$release/bin/pip" install --quiet numpy "torch==$release.*"
    set -- "$@" "$PWD/build/torch-$release/bin/python"
done
scripts/build_wheel.sh "$folder" "$@"

for python; do
    "$python" -m pip install --quiet "$folder"/*.whl
    CXX=false "$python" -c 'import anygpu, torch; assert torch.ones(3, device="anygpu").sum() == 3'
done
