# SPDX-License-Identifier: GPL-2.0
name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # A run with an empty cache takes about an hour on two cores.
    timeout-minutes: 150
    env:
      LAB_CACHE: /mnt/rnvme
      # The lab's files belong to root, and the cache action does not run as root. It is
      # therefore given one archive of them, which it compresses itself.
      ARCHIVE: /mnt/archive/lab.tar
    steps:
      - uses: actions/checkout@v4

      - run: sudo install -d -o "$USER" "$(dirname "$ARCHIVE")" "$LAB_CACHE"

      - id: restore
        uses: actions/cache/restore@v4
        with:
          path: ${{ env.ARCHIVE }}
          # These files decide the Debian roots, the kernel source and the kernels.
          key: >-
            lab-${{ hashFiles('tools/testing/lab/debian.py', 'tools/testing/lab/source.py',
            'tools/testing/lab/kernel.py', 'tools/testing/lab/configs/*') }}

      - name: Unpack the lab
        if: steps.restore.outputs.cache-hit == 'true'
        run: sudo tar -xf "$ARCHIVE" -C "$LAB_CACHE" && rm "$ARCHIVE"

      # As root, because Ubuntu gives an ordinary user's bubblewrap no user namespace.
      - run: sudo --preserve-env=LAB_CACHE .ci/run

      # A lab whose kernels are built is worth keeping even if a test has failed. The folders
      # checkout-* hold what is built from the commit under test, and are left out.
      - id: pack
        name: Pack the lab
        if: ${{ !cancelled() && steps.restore.outputs.cache-hit != 'true' }}
        run: |
          if ls "$LAB_CACHE"/kernel-fast-*/.done "$LAB_CACHE"/kernel-debug-*/.done; then
            sudo tar -cf "$ARCHIVE" -C "$LAB_CACHE" --exclude='./checkout-*' .
            echo packed=true >>"$GITHUB_OUTPUT"
          fi

      - if: ${{ !cancelled() && steps.pack.outputs.packed == 'true' }}
        uses: actions/cache/save@v4
        with:
          path: ${{ env.ARCHIVE }}
          key: ${{ steps.restore.outputs.cache-primary-key }}
