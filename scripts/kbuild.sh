#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Runs Kbuild for a module, with the compilers that built the kernel. See --help.

if ! python3 -I -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
	echo "rnvme: building needs Python 3.10 or later." >&2
	exit 2
fi

PYTHONSAFEPATH=1 PYTHONPATH=$(dirname "$0")/../tools exec python3 -B -m kbuild "$@"
