#!/bin/sh
# Usage: lint_shim.sh FOLDER PYTHON
# Checks the shim against that Python's PyTorch, as one translation unit in FOLDER, since reading
# PyTorch's headers is most of the work.
set -eu
cd "$(dirname "$0")/.."

# Homebrew keeps LLVM off the path.
if command -v brew >/dev/null 2>&1; then
    PATH=$PATH:$(brew --prefix)/opt/llvm/bin
fi

clang-format --dry-run -Werror pytorch/*.cpp pytorch/*/*.cpp

unit=$1/shim.cpp log=$1/shim.log
printf '#include "%s" // NOLINT(bugprone-suspicious-include)\n' \
    "$PWD"/pytorch/*.cpp "$PWD"/pytorch/*/*.cpp >"$unit"
torch=$("$2" -c 'import importlib.util as u; print(*u.find_spec("torch").submodule_search_locations)')
generated=$1/src
set -- -std=c++20 -Wall -Wextra -Wno-missing-field-initializers -Werror \
    -I "$PWD" -I "$PWD/include" -I "$PWD/src" -I "$generated" -isystem "$torch/include"

"${CXX:-c++}" -fsyntax-only "$@" "$unit"
status=0
# In this unit every source counts as a header. The shim's plain structures have public members.
clang-tidy --quiet --config-file=.clang-tidy --header-filter="^$PWD/pytorch/" \
    --checks=-misc-non-private-member-variables-in-classes \
    "$unit" -- "$@" >"$log" 2>&1 || status=$?
# The counts are of warnings in system headers, which are not shown.
sed '/^[0-9]* warnings* generated\.$/d' "$log"
exit $status
