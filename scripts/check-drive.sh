#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Checks a real drive through rnvme; --help says how.

PYTHONSAFEPATH=1 PYTHONPATH=$(dirname "$0")/../tools exec python3 -B -m check_drive "$@"
