name: Tables

# CI takes a tenth of PyTorch's tables on its oldest release. This takes all, on the newest too.
on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tables:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    env:
      OMP_NUM_THREADS: 1
      PIP_NO_CACHE_DIR: 1 # two releases of PyTorch take much of the disk
    steps:
      - uses: actions/checkout@v5
      - run: make test-tables
