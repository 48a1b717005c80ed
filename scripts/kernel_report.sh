#!/bin/sh
# Usage: kernel_report.sh [OPTION...], for the options of tests/kernel_report/report.py
set -eu
cd "$(dirname "$0")/.."

status=0
scripts/unpack_mesa.sh || status=$?
if [ $status = 3 ]; then
    echo "The kernels were not compiled for Radeons and the M1: that takes Debian on x86-64." >&2
    exit 0
fi
[ $status = 0 ] || exit $status

scripts/build.sh build -DANYGPU_TESTS=ON
exec python3 tests/kernel_report/report.py "$@"
