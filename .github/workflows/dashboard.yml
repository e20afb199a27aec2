name: Dashboard

# Once: set the repository's Pages source to "GitHub Actions".
on:
  push:
    branches: [main]
  workflow_dispatch:

jobs:
  record:
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install asv virtualenv
      - run: bash .ci/dashboard record

  publish:
    needs: record
    if: ${{ !cancelled() }} # a benchmark that fails leaves a gap, and the rest still show
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v4
        with:
          ref: main
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install asv virtualenv
      - run: bash .ci/dashboard publish
      - uses: actions/upload-pages-artifact@v3
        with:
          path: .asv/html
      - id: deploy
        uses: actions/deploy-pages@v4
