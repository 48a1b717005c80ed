#!/bin/sh
# Usage: install_python_tools.sh NAME...
# Installs each scripts/requirements/NAME.txt into build/venv, unless it is there as it stands.
set -eu
cd "$(dirname "$0")/.."
environment=build/venv

# pip comes last, so an interrupted attempt lacks it. A removed interpreter leaves a dead link.
if [ ! -x $environment/bin/pip ] || [ ! -x $environment/bin/python ]; then
    python3 -m venv --clear $environment
fi

for name; do
    wanted=scripts/requirements/$name.txt installed=$environment/$name.txt
    if ! cmp -s "$wanted" "$installed"; then
        echo "Installing $wanted into $environment"
        $environment/bin/python -m pip install --quiet --disable-pip-version-check -r "$wanted"
        cp "$wanted" "$installed"
    fi
done
