#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Chooses between the C driver and rnvme; --help says how.

PYTHONSAFEPATH=1 PYTHONPATH=$(dirname "$(realpath "$0")")/../tools exec python3 -B -m rnvmectl "$@"
