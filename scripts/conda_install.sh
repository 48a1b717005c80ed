#!/bin/sh
# Usage: conda_install.sh RELATIVE_FOLDER PACKAGE...
# Installs from conda-forge what Debian lacks, unless the folder has it already. The status is 3 if
# no client for that is here.
set -eu
prefix=$1
shift
[ ! -e "$prefix/installed" ] || exit 0

for client in micromamba mamba conda; do
    if command -v $client >/dev/null 2>&1; then
        echo "Installing $* into $prefix"
        $client create --quiet --yes --prefix "$PWD/$prefix" --override-channels --channel conda-forge \
            "$@" >/dev/null
        : >"$prefix/installed"
        exit
    fi
done
exit 3
