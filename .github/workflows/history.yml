name: Benchmark history

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

# One run at a time, because each adds to the results of the last.
concurrency: benchmark-history

jobs:
  measure:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
          cache: pip
      - run: python -m pip install "asv>=0.6.4" virtualenv
      - name: Check out the earlier results
        run: |
          if git rev-parse --quiet --verify origin/benchmark-results; then
            git worktree add .asv/results benchmark-results
          else
            git worktree add --detach .asv/results
            git -C .asv/results switch --orphan benchmark-results
          fi
      - name: Measure this commit
        run: |
          # A fixed name keeps the history in one line, although every runner has a new host name.
          asv machine --machine github
          asv run --machine github --show-stderr HEAD^!
      - name: Keep the results
        working-directory: .asv/results
        run: |
          git add --all
          git -c user.name="github-actions[bot]" \
              -c user.email="github-actions[bot]@users.noreply.github.com" \
              commit --allow-empty --message "Add the results of $GITHUB_SHA"
          git push origin benchmark-results
      - run: asv publish
      - uses: actions/upload-pages-artifact@v5
        with:
          path: .asv/html

  publish:
    needs: measure
    runs-on: ubuntu-latest
    permissions:
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
