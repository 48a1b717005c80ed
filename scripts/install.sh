#!/bin/sh
# Installs what is in build/ under PREFIX, which is staged within DESTDIR if that is set.
set -eu
prefix=${PREFIX:-/usr/local}
case $prefix in
\~ | \~/*) prefix=$HOME${prefix#\~} ;; # not every shell expands the ~ of PREFIX=~/x
esac

cmake --install build --component library --prefix "$prefix" >/dev/null
# Or programs would not find a library in /usr/local/lib.
if [ -z "${DESTDIR:-}" ] && [ "$(id -u)" = 0 ] && command -v ldconfig >/dev/null 2>&1; then
    ldconfig
fi
printf 'Installed anygpu in %s\n' "${DESTDIR:-}$prefix"
