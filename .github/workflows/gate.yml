name: Regression gate

on: pull_request

permissions:
  contents: read

concurrency:
  group: gate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      # HEAD is the pull request merged into its target, so HEAD^1 is that target.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
          cache: pip
      - run: python -m pip install ".[gate]"
      - run: fastols gate HEAD^1 --summary "$GITHUB_STEP_SUMMARY"
      - name: Show asv's output
        if: failure()
        run: cat .asv/gate.log
