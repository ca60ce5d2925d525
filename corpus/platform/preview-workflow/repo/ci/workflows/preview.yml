name: preview
on: pull_request

permissions:
  contents: read

jobs:
  build:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - name: Announce
        run: echo "Building preview for ${{ github.event.pull_request.title }}"
      - name: Build
        run: make preview
