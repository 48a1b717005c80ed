name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # These runners are Apple silicon, and have a Metal device that Apple's own compiler serves.
  macos:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, macos-26]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6 # the oldest PyTorch has no wheel for the newest Python
        with:
          python-version: "3.12"
      - name: Build
        run: |
          scripts/install_packages.sh build test
          scripts/build.sh build -DANYGPU_TESTS=ON
      - name: Doctor
        env:
          ANYGPU_DEVICE: metal # so that falling back to the CPU is a failure
        run: build/bin/anygpu doctor
      - name: Every engine suite on Metal
        run: ctest --test-dir build --label-regex '^metal$' --output-on-failure --no-tests=error
      - name: The other tests, with PyTorch's operators on Metal
        run: make test test-builds

  # Debian 12, because other versions of clang-format lay code out differently.
  linux:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 90
    steps:
      - name: Install git, without which the checkout is no repository
        run: |
          apt-get update -qq
          apt-get install -qq -y --no-install-recommends ca-certificates git
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v5
      - run: .ci/run
      - name: Save the kernels that an M1 would get
        run: |
          mkdir m1-kernels
          METAL_DOUBLE_SOURCES="$PWD/m1-kernels" ctest --test-dir build -j4 --no-tests=error \
            --tests-regex '^metal\.m1\.(reductions|(matmul|conv|attention)\.every_tile)$'
      - uses: actions/upload-artifact@v4
        with:
          name: m1-kernels
          path: m1-kernels
          if-no-files-found: error

  # The runners' virtual GPU may lack SIMD-group matrices, and then the first job tries none.
  apples-compiler:
    needs: linux
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: m1-kernels
      - run: |
          find . -name '*.metal' -print0 |
            xargs -0 -n 1 -P 3 xcrun -sdk macosx metal -std=metal3.1 -fno-fast-math -c -o /dev/null
