#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Tests a real drive through rnvme. See --help.

PYTHONSAFEPATH=1 PYTHONPATH=$(dirname "$0")/../tools exec python3 -B -m check_drive "$@"
