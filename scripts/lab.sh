#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Runs a command of the lab; --help lists them.

if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
	echo "lab: Python 3.10 or later is needed; as root, run: apt-get install python3" >&2
	exit 1
fi

tools=$(dirname "$0")/../tools
PYTHONSAFEPATH=1 PYTHONPATH=$tools/testing:$tools exec python3 -B -m lab "$@"
