#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Gives drives to the C driver or to rnvme. See --help. /usr/sbin/rnvmectl is a
# symlink to the installed copy of this script.

if ! python3 -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
	echo "rnvmectl: Python 3.11 or later is needed." >&2
	exit 2
fi

PYTHONSAFEPATH=1 PYTHONPATH=$(dirname "$(realpath "$0")")/../tools exec python3 -B -m rnvmectl "$@"
