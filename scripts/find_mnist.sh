#!/bin/sh
# Prints the folder to train from: DATA, else the cache, else a download from MNIST_URL into the
# cache (skipped by OFFLINE=1), else Debian's Fashion-MNIST. Messages go to standard error.
set -eu
scripts=$(dirname "$0")
checksums=$scripts/mnist.sha256 # of the unpacked files: mirrors differ in their gzip wrappers
mirror=${MNIST_URL:-https://ossci-datasets.s3.amazonaws.com/mnist}

say() { printf '%s\n' "$*" >&2; }

answer() {
    printf '%s\n' "$1"
    exit 0
}

has_checksum() {
    if command -v sha256sum >/dev/null 2>&1; then
        actual=$(sha256sum <"$1")
    else
        actual=$(shasum -a 256 <"$1")
    fi
    [ "${actual%% *}" = "$2" ]
}

# Succeeds if the cache is whole, and removes any file in it that is damaged.
check_cache() {
    whole=true
    while read -r checksum name; do
        if [ ! -f "$cache/$name" ]; then
            whole=false
        elif ! has_checksum "$cache/$name" "$checksum"; then
            say "The cached $cache/$name is damaged; discarding it."
            rm -f "$cache/$name"
            whole=false
        fi
    done <"$checksums"
    $whole
}

download_file() {
    url=${mirror%/}/$1.gz
    if ! reason=$(curl --fail --silent --show-error --location --globoff --connect-timeout 5 \
        --speed-limit 1000 --speed-time 10 --max-filesize 100000000 \
        --output "$staging/packed" --url "$url" 2>&1); then
        say "Could not download $url: $(printf '%s\n' "$reason" | sed -n '1s/^curl: ([0-9]*) //p')"
        return 1
    fi
    # -f passes through a file that the server has already unpacked.
    if ! gzip -dcf <"$staging/packed" >"$staging/$1" 2>/dev/null ||
        ! has_checksum "$staging/$1" "$2"; then
        say "Discarding $url: it does not match MNIST's checksum."
        return 1
    fi
    mv "$staging/$1" "$cache/$1"
}

download() {
    # Staged on the cache's file system, so that a checked file appears whole or not at all.
    if ! staging=$(mkdir -p "$cache" 2>/dev/null && mktemp -d "$cache/partial.XXXXXX" 2>/dev/null)
    then
        say "Cannot download MNIST: $cache is not writable. ANYGPU_CACHE=DIR moves it."
        return 1
    fi
    trap 'rm -rf "$staging"' EXIT
    trap 'exit 130' HUP INT TERM
    say "Downloading MNIST from $mirror into $cache"
    while read -r checksum name; do
        [ -f "$cache/$name" ] || download_file "$name" "$checksum" || return 1
    done <"$checksums"
}

find_fashion_mnist() {
    command -v dpkg-query >/dev/null 2>&1 &&
        "$scripts/install_packages.sh" fashion-mnist &&
        images=$(dpkg-query -L dataset-fashion-mnist 2>/dev/null | grep /train-images-) &&
        dirname "$images"
}

# The program checks the folder and names what is wrong. Not every shell expands the ~ of DATA=~/x.
case ${DATA:-} in
'') ;;
\~ | \~/*) answer "$HOME${DATA#\~}" ;;
*) answer "$DATA" ;;
esac

cache=${ANYGPU_CACHE:-${XDG_CACHE_HOME:-${HOME:-build}/.cache}/anygpu}/mnist
check_cache && answer "$cache"
case ${OFFLINE:-0} in
0) download && answer "$cache" ;;
esac

if folder=$(find_fashion_mnist); then
    say "MNIST is not available, so this run uses Fashion-MNIST: pictures of clothes, not digits."
    say "It is harder, so expect a lower accuracy. DATA=DIR names a folder of the real MNIST."
    answer "$folder"
fi
say "Found no data to train on. Pass DATA=DIR, a folder that holds MNIST's four files."
exit 1
