#!/bin/sh
# Usage: build_wheel.sh FOLDER PYTHON...
# Puts a wheel into FOLDER, with a shim for the PyTorch that each PYTHON has.
set -eu
mkdir -p "$1"
destination=$(cd "$1" && pwd)
shift
project=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$1" -m venv "$scratch/tools"
PATH=$scratch/tools/bin:$PATH
export PIP_DISABLE_PIP_VERSION_CHECK=1
pip install --quiet -r "$project/scripts/requirements/wheel.txt"
pip wheel --quiet --no-deps --wheel-dir "$scratch/bare" "$project"
wheel unpack --dest "$scratch/unpacked" "$scratch"/bare/*.whl
package=$(echo "$scratch"/unpacked/*)

for python; do
    # Importing builds the shim into the cache.
    ANYGPU_CACHE=$scratch/cache PYTHONPATH=$package "$python" -B -c '
import shutil
from anygpu._shim_cache import prebuilt_path, shim_path
prebuilt_path().parent.mkdir(exist_ok=True)
shutil.copy(shim_path(), prebuilt_path())'
done

if [ "$(uname)" = Darwin ]; then
    wheel pack --dest-dir "$destination" "$package"
else
    wheel pack --dest-dir "$scratch" "$package"
    # This gives it the tag of the oldest glibc that will do. PyTorch's libraries are the user's.
    auditwheel repair --exclude 'libc10*' --exclude 'libtorch*' --wheel-dir "$destination" \
        "$scratch"/*.whl
fi
