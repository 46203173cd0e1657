# SPDX-License-Identifier: GPL-2.0
name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      LAB_CACHE: /mnt/rnvme
    steps:
      - uses: actions/checkout@v4
      # As root, because Ubuntu gives an ordinary user's bubblewrap no user namespace.
      - run: sudo --preserve-env=LAB_CACHE .ci/run
