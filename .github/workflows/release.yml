name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    container: quay.io/pypa/manylinux_2_28_x86_64 # as old a glibc as PyTorch's own wheels allow
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - name: Build a static glslang
        run: |
          fetch() { git clone --quiet --depth 1 --branch "$2" "https://github.com/$1" "/tmp/${1#*/}"; }
          fetch KhronosGroup/Vulkan-Headers v1.4.321
          fetch KhronosGroup/glslang 15.4.0
          for project in Vulkan-Headers glslang; do
            cmake -S "/tmp/$project" -B "/tmp/$project/build" -DCMAKE_BUILD_TYPE=Release \
              -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_INSTALL_LIBDIR=lib -DENABLE_OPT=OFF
            cmake --build "/tmp/$project/build" --parallel 4 --target install
          done
      - name: Build the wheel
        env:
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
        run: PATH=/opt/python/cp312-cp312/bin:$PATH scripts/build_release.sh dist
      - uses: actions/upload-artifact@v4
        with:
          name: linux
          path: dist/*.whl

  # PyPI has no recent PyTorch for Intel Macs, whose users build from source.
  macos:
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Build the wheel
        env:
          MACOSX_DEPLOYMENT_TARGET: "14.0"
        run: scripts/build_release.sh dist
      - uses: actions/upload-artifact@v4
        with:
          name: macos
          path: dist/*.whl

  draft:
    if: github.ref_type == 'tag'
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Attach the wheels to a draft release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft ./*.whl
