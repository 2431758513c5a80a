name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    name: Tests, linters and docs
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - run: .ci/run

  platforms:
    name: ${{ matrix.os }}, Python ${{ matrix.python }} ${{ matrix.pins }}
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.15", extra: test-core, pins: numpy==2.5.0 narwhals==2.31.0 scikit-learn==1.10.0 }
          - { os: ubuntu-latest, python: "3.15t", extra: test-core }
          - { os: ubuntu-24.04-arm, python: "3.15", extra: test }
          - { os: macos-latest, python: "3.15", extra: test }
          - { os: windows-latest, python: "3.15", extra: test }
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install ".[${{ matrix.extra }}]" ${{ matrix.pins }}
      - run: pytest

  sanitizers:
    name: AddressSanitizer and UBSan
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - run: .ci/sanitize
