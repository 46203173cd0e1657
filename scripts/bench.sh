#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Compares the C driver and rnvme on real drives; --help says how.

PYTHONSAFEPATH=1 PYTHONPATH=$(dirname "$0")/../tools exec python3 -B -m benchmark "$@"
