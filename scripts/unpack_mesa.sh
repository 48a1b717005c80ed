#!/bin/sh
# Unpacks a recent Mesa into build/mesa, with its no-op GPUs and all that it needs, its C library too.
# It comes from the backports of a newer Debian, by this system's own mirror. Nothing is installed.
# The status is 3 if this is no Debian on x86-64.
set -eu
cd "$(dirname "$0")/.."
release=trixie
folder=$PWD/build/mesa
[ ! -e "$folder/unpacked" ] || exit 0

command -v apt-get >/dev/null && [ "$(dpkg --print-architecture)" = amd64 ] || exit 3
# shellcheck disable=SC2016 # apt expands this
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$') || exit 3

echo "Unpacking Mesa from $release-backports into build/mesa"
rm -rf "$folder"
mkdir -p "$folder/apt/lists/partial" "$folder/apt/archives/partial" "$folder/apt/none"
for suite in $release $release-backports; do
    echo "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
done >"$folder/apt/sources.list"
: >"$folder/apt/status"

private_apt() {
    apt-get -qq -o Dir::Etc::SourceList="$folder/apt/sources.list" \
        -o Dir::Etc::SourceParts="$folder/apt/none" -o Dir::State="$folder/apt" \
        -o Dir::State::status="$folder/apt/status" -o Dir::Cache="$folder/apt" \
        -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1 "$@"
}
private_apt update --error-on=any
private_apt install --yes --download-only --no-install-recommends -t $release-backports \
    mesa-vulkan-drivers mesa-drm-shim
for package in "$folder"/apt/archives/*.deb; do
    dpkg -x "$package" "$folder"
done
rm -rf "$folder/apt"
: >"$folder/unpacked"
