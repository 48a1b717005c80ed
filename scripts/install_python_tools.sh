#!/bin/sh
# Usage: install_python_tools.sh [--into FOLDER] NAME...
# Installs each scripts/requirements/NAME.txt into FOLDER or build/venv, unless it is there already.
set -eu
cd "$(dirname "$0")/.."
environment=build/venv
if [ "$1" = --into ]; then
    environment=$2
    shift 2
fi

# PyPI has no recent PyTorch for Intel Macs, so there the active conda environment lends its own.
borrow=
if [ "$(uname -sm)" = "Darwin x86_64" ]; then
    borrow=--system-site-packages
    if ! python3 -c 'import torch' 2>/dev/null; then
        echo "On an Intel Mac, first activate an environment with conda-forge's pytorch." >&2
        exit 1
    fi
fi

# pip comes last, so an interrupted attempt lacks it. A removed interpreter leaves a dead link.
if [ ! -x "$environment/bin/pip" ] || [ ! -x "$environment/bin/python" ]; then
    python3 -m venv --clear $borrow "$environment"
fi

for name; do
    wanted=scripts/requirements/$name.txt installed=$environment/$name.txt
    if ! cmp -s "$wanted" "$installed"; then
        echo "Installing $wanted into $environment"
        "$environment/bin/python" -m pip install --quiet --disable-pip-version-check -r "$wanted"
        cp "$wanted" "$installed"
    fi
done
