name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # the small CPU build of PyTorch

jobs:
  test:
    name: Python ${{ matrix.python }} with ${{ matrix.installer }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.14", installer: micromamba, targets: lint wheel test }
          - { python: "3.15", installer: pip, targets: wheel test } # no gensim or onnxruntime
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # the tests read the released notebooks from the history
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - if: matrix.installer == 'micromamba'
        uses: mamba-org/setup-micromamba@v3
      - name: Install
        run: |
          make .venv/.ready CONDA=${{ matrix.installer == 'micromamba' && 'micromamba' || '' }}
          .venv/bin/playwright install --with-deps chromium
      - run: make ${{ matrix.targets }}
