name: Newest

# CI pins PyTorch and its libraries. This tries whatever they have released since.
on:
  schedule:
    - cron: "17 3 * * 4"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  newest:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      PIP_NO_CACHE_DIR: 1
    steps:
      - uses: actions/checkout@v5
      - run: make test-newest
