# Builds and checks what a release would publish. It publishes nothing.
name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  manylinux:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      # Its settings are in pyproject.toml. It passes each wheel through auditwheel.
      - run: pipx run 'cibuildwheel==3.*' --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist

  # pip takes the pure wheel wherever no other fits. It opens and shows profiles.
  pure-wheel-and-source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: pipx run build --sdist --wheel -C wheel.cmake=false
      - run: pipx run --spec dist/*-none-any.whl gpuprof show tests/data/version-1.gpuprof
      - uses: actions/upload-artifact@v4
        with:
          name: pure-wheel-and-source
          path: dist
