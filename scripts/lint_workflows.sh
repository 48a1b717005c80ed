#!/bin/sh
# Checks GitHub's workflows with actionlint. Debian has no package of it, so where it is missing it
# comes from conda-forge, if a client for that is here.
set -eu
cd "$(dirname "$0")/.."
prefix=$PWD/build/actionlint
PATH=$PATH:$prefix/bin

has() { command -v "$1" >/dev/null 2>&1; }

for client in micromamba mamba conda; do
    if ! has actionlint && has $client; then
        echo "Installing actionlint into build/actionlint"
        $client create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
            actionlint >/dev/null
    fi
done

if has actionlint; then
    exec actionlint .github/workflows/*.yml
fi
echo "The workflows were not checked: that takes actionlint, or micromamba or conda to get it." >&2
