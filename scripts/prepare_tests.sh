#!/bin/sh
# Installs what the tests need, and builds them plain and with sanitizers.
set -eu
cd "$(dirname "$0")/.."
scripts/install_packages.sh build drivers download python test

# pip takes minutes on one core, so the builds run meanwhile. Unlike &, xargs lets Ctrl-C through.
xargs -P 2 -L 1 env <<END
scripts/install_python_tools.sh tools pytorch models
scripts/build.sh build -DANYGPU_TESTS=ON
scripts/build.sh build/sanitize -DANYGPU_TESTS=ON -DANYGPU_SANITIZE=address,undefined \
    -DCMAKE_BUILD_TYPE=RelWithDebInfo "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O1 -g1"
END
