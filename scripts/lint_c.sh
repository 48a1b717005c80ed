#!/bin/sh
# Usage: lint_c.sh BUILD_FOLDER
# Checks the format of all tracked C code, and analyses it with that build's compile database.
set -eu
cd "$(dirname "$0")/.."

# Homebrew keeps LLVM off the path.
if command -v brew >/dev/null 2>&1; then
    PATH=$PATH:$(brew --prefix)/opt/llvm/bin
fi

# Listed first, since a pipe would hide git's failure and pass with nothing checked.
sources=$(git ls-files '*.c')
headers=$(git ls-files '*.h')

echo "$sources" "$headers" | xargs clang-format --dry-run -Werror
# One file a process: given several, the analyser reports va_list faults that are not there.
status=0
echo "$sources" | xargs -P 2 -n 1 clang-tidy --quiet -p "$1" >"$1/tidy.log" 2>&1 || status=$?
# The counts are of warnings in system headers, which are not shown.
sed '/^[0-9]* warnings* generated\.$/d' "$1/tidy.log"
exit $status
