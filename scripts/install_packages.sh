#!/bin/sh
# Usage: install_packages.sh GROUP...
# Installs the groups' missing system packages with apt, or on a Mac with Homebrew or into the
# active conda environment. It is silent if none is missing, and writes only to standard error.
set -eu
exec >&2

debian_packages() {
    case $1 in
    # gcc brings the sanitizers' runtimes, and g++ the libstdc++ that glslang links against.
    build) echo gcc g++ libc6-dev make cmake ninja-build glslang-dev spirv-tools libvulkan-dev \
        libjansson-dev libpcre2-dev zlib1g-dev libvulkan1 libopenblas0 ;;
    drivers) echo mesa-vulkan-drivers ;; # AMD, Intel, and lavapipe for the tests
    download) echo curl ca-certificates ;;
    python) echo python3 python3-venv ca-certificates ;;
    # clang is for Metal's double.
    test) echo libcmocka-dev vulkan-validationlayers binutils pkgconf espeak-ng clang ;;
    clang-runtime) echo clang libclang-rt-dev ;; # libFuzzer and ThreadSanitizer
    cross) echo qemu-user libc6-arm64-cross ;;
    lint) echo clang-format clang-tidy git shellcheck ;;
    fashion-mnist) echo dataset-fashion-mnist ;;
    *) return 1 ;;
    esac
}

# The compiler, zlib, curl, git and BLAS come with macOS and the tools that Homebrew requires.
# Metal does too, so a Mac needs nothing of Vulkan's.
homebrew_packages() {
    case $1 in
    build) echo cmake ninja jansson pcre2 ;;
    python) echo python3 ;;
    test) echo cmocka pkgconf ;;
    lint) echo actionlint llvm shellcheck ;;
    esac
}

conda_packages() {
    case $1 in
    build) echo cmake ninja jansson pcre2 ;;
    python) echo python ;;
    test) echo cmocka pkg-config ;;
    lint) echo actionlint clang-tools shellcheck ;;
    esac
}

has() { command -v "$1" >/dev/null 2>&1; }

is_installed() {
    case $manager in
    apt) dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed ;;
    brew) [ -d "$homebrew_prefix/opt/$1" ] ;;
    conda) ls "$CONDA_PREFIX/conda-meta/$1"-[0-9]*.json >/dev/null 2>&1 ;;
    *) return 1 ;;
    esac
}

install_with_apt() {
    sudo=
    if [ "$(id -u)" != 0 ]; then
        if ! has sudo; then
            echo "There is no sudo here. If the next step fails, run as root: apt-get install $*"
            return
        fi
        sudo=sudo
    fi
    # One unreachable source fails the update, yet the others may hold all that is needed.
    $sudo apt-get update -qq || true
    $sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# Homebrew has dropped Intel Macs, so a copy that is still on one gives way.
prefers_conda() {
    [ -n "${CONDA_PREFIX:-}" ] && [ "$(uname -s)" = Darwin ] &&
        { [ "$(uname -m)" = x86_64 ] || ! has brew; }
}

manager=none list=debian_packages
if has apt-get && has dpkg-query; then
    manager=apt
elif prefers_conda; then
    manager=conda list=conda_packages
elif has brew; then
    manager=brew list=homebrew_packages homebrew_prefix=$(brew --prefix)
fi

missing=
for group; do
    if ! debian_packages "$group" >/dev/null; then
        echo "install_packages.sh: there is no group '$group'"
        exit 2
    fi
    for package in $($list "$group"); do
        case "$missing " in
        *" $package "*) ;;
        *) is_installed "$package" || missing="$missing $package" ;;
        esac
    done
done
[ -n "$missing" ] || exit 0

if [ $manager = none ]; then
    if [ "$(uname -s)" = Darwin ]; then
        echo "If the next step fails, install Homebrew, or activate a conda environment."
    else
        echo "There is no apt here. This needs what Debian calls:$missing"
    fi
    exit 0
fi

echo "Installing missing packages:$missing"
# shellcheck disable=SC2086 # one word for each package
case $manager in
apt) install_with_apt $missing ;;
brew) brew install $missing ;;
conda)
    "${MAMBA_EXE:-${CONDA_EXE:-conda}}" install --quiet --yes --prefix "$CONDA_PREFIX" \
        --override-channels --channel conda-forge $missing >/dev/null
    ;;
esac || {
    echo "Could not install:$missing"
    exit 1
}
