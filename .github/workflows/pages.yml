# Publishes the site. In the repository's settings, set Pages to be built by GitHub Actions.
name: pages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Build the site
        env:
          OPTIONS: ${{ vars.SITE_OPTIONS }} # such as --no-solutions
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # the small CPU build of PyTorch
        run: make site PYTHON=python SITE="--repository $GITHUB_SERVER_URL/$GITHUB_REPOSITORY $OPTIONS"
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
