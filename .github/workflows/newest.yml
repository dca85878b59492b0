name: Newest dependencies

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    name: Pre-releases ${{ matrix.prerelease }}ed
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        prerelease: [disallow, allow]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: python -m pip install uv
      - name: Install, whatever bound pyproject.toml puts on Numba
        run: |
          # Ask for the newest Numba by its number. A newer NumPy could otherwise hold it back.
          echo numba | uv pip compile - --no-deps --prerelease ${{ matrix.prerelease }} \
            --output-file "$RUNNER_TEMP/numba.txt"
          uv pip install --system --upgrade --prerelease ${{ matrix.prerelease }} \
            --overrides "$RUNNER_TEMP/numba.txt" -e ".[test]"
      - run: python -m fastols info
      - run: python -m pytest tests fastols --every-build
