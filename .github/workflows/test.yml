# Checked with actionlint, and not yet run.
name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12"]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # A test takes the released networks from the history.
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install the libraries that Slicer needs, and CalculiX
        run: |
          sudo apt-get update
          sudo apt-get install -y xvfb calculix-ccx dcmtk libglu1-mesa libgl1-mesa-dri libpulse-mainloop-glib0 libnss3 \
            libasound2t64 qt5dxcb-plugin libsm6
      - name: Install the official Slicer release
        run: |
          mkdir "$RUNNER_TEMP/slicer"
          curl --fail --silent --show-error --location "https://download.slicer.org/download?os=linux&stability=release" |
            tar --extract --gzip --strip-components 1 --directory "$RUNNER_TEMP/slicer"
          test -x "$RUNNER_TEMP/slicer/Slicer"
          echo "SLICER=$RUNNER_TEMP/slicer/Slicer" >> "$GITHUB_ENV"
      - run: make test
