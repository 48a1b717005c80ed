# shellcheck shell=sh
# For scripts that find a folder of files: fetching them into the cache, checked against
# checksums/NAME.sha256. The sums are of unpacked files, since mirrors differ in their wrappers.

# Usage: describe_files NAME TITLE URL [SUFFIX OF EACH FILE THERE]
describe_files() {
    checksums=$(dirname "$0")/checksums/$1.sha256
    cache=${ANYGPU_CACHE:-${XDG_CACHE_HOME:-${HOME:-build}/.cache}/anygpu}/$1
    title=$2 mirror=$3 suffix=${4:-}
}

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
    url=${mirror%/}/$1$suffix progress=--silent
    [ ! -t 2 ] || progress=--progress-bar
    if ! reason=$(curl --fail "$progress" --write-out '%{errormsg}' --location --globoff \
        --connect-timeout 5 --speed-limit 1000 --speed-time 10 --max-filesize 1000000000 \
        --output "$staging/packed" --url "$url"); then
        say "Could not download $url: $reason"
        return 1
    fi
    # -f passes through a file that is not packed.
    if ! gzip -dcf <"$staging/packed" >"$staging/$1" 2>/dev/null ||
        ! has_checksum "$staging/$1" "$2"; then
        say "Discarding $url: it does not match $title's checksum."
        return 1
    fi
    mv "$staging/$1" "$cache/$1"
}

download() {
    # Staged on the cache's file system, so that a checked file appears whole or not at all.
    if ! staging=$(mkdir -p "$cache" 2>/dev/null && mktemp -d "$cache/partial.XXXXXX" 2>/dev/null)
    then
        say "Cannot download $title: $cache is not writable. ANYGPU_CACHE=DIR moves it."
        return 1
    fi
    trap 'rm -rf "$staging"' EXIT
    trap 'exit 130' HUP INT TERM
    say "Downloading $title from $mirror into $cache"
    while read -r checksum name; do
        [ -f "$cache/$name" ] || download_file "$name" "$checksum" || return 1
    done <"$checksums"
}

# Not every shell expands the ~ of DATA=~/x. The program checks the folder, and names what is wrong.
answer_users_folder() {
    case $1 in
    \~ | \~/*) answer "$HOME${1#\~}" ;;
    *) answer "$1" ;;
    esac
}

# Returns only if the files are neither in the cache nor to be had.
answer_cache() {
    check_cache && answer "$cache"
    [ "${OFFLINE:-0}" = 0 ] && download && answer "$cache"
    return 0
}
