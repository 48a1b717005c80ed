#!/bin/sh
# Usage: stage_package.sh BUILD_FOLDER
# Puts what a wheel would hold into BUILD_FOLDER/python.
set -eu
cd "$(dirname "$0")/.."

# A source file that was left over would be compiled into the shim.
rm -rf "$1/python"
cmake --install "$1" --component python --prefix "$1/python" >/dev/null
