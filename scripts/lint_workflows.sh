#!/bin/sh
# Checks GitHub's workflows with actionlint. Debian has no package of it, so where it is missing it
# comes from conda-forge, if a client for that is here.
set -eu
cd "$(dirname "$0")/.."
prefix=build/actionlint
PATH=$PATH:$PWD/$prefix/bin

has() { command -v "$1" >/dev/null 2>&1; }

has actionlint || scripts/conda_install.sh "$prefix" actionlint || [ $? = 3 ]

if has actionlint; then
    exec actionlint .github/workflows/*.yml
fi
echo "The workflows were not checked: that takes actionlint, or micromamba or conda to get it." >&2
