#!/bin/sh
# Usage: build.sh FOLDER [CMAKE OPTION]...
# Configures and builds, showing warnings and errors, and progress only on a terminal.
set -eu
cd "$(dirname "$0")/.."
folder=$1
shift

# Unlike -G, the variable gives way in a folder that was configured with another generator.
CMAKE_GENERATOR=Ninja cmake -S . -B "$folder" "$@" >/dev/null
if [ -t 1 ]; then
    exec cmake --build "$folder"
fi

echo "Building in $folder/"
status=0
cmake --build "$folder" >"$folder/build.log" 2>&1 || status=$?
sed -e '/^\[[0-9]*\/[0-9]*\] /d' -e '/^ninja: no work to do/d' "$folder/build.log" >&2
exit $status
