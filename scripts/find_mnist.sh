#!/bin/sh
# Prints the folder to train from: DATA, else the cache, else a download from MNIST_URL into the
# cache (skipped by OFFLINE=1), else Debian's Fashion-MNIST. Messages go to standard error.
set -eu
scripts=$(dirname "$0")
# shellcheck source=scripts/downloads.sh
. "$scripts/downloads.sh"

find_fashion_mnist() {
    command -v dpkg-query >/dev/null 2>&1 &&
        "$scripts/install_packages.sh" fashion-mnist &&
        images=$(dpkg-query -L dataset-fashion-mnist 2>/dev/null | grep /train-images-) &&
        dirname "$images"
}

[ -z "${DATA:-}" ] || answer_users_folder "$DATA"
describe_files mnist MNIST "${MNIST_URL:-https://ossci-datasets.s3.amazonaws.com/mnist}" .gz
answer_cache

if folder=$(find_fashion_mnist); then
    say "MNIST is not available, so this run uses Fashion-MNIST: pictures of clothes, not digits."
    say "It is harder, so expect a lower accuracy. DATA=DIR names a folder of the real MNIST."
    answer "$folder"
fi
say "Found no data to train on. Pass DATA=DIR, a folder that holds MNIST's four files."
exit 1
