#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Compares the C driver and rnvme on real drives. See --help.

PYTHONSAFEPATH=1 PYTHONPATH=$(dirname "$0")/../tools exec python3 -B -m benchmark "$@"
