#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: load.sh SETTINGS [--alone]
#
# Does `modprobe rnvme`. On its own, rnvme gets the C driver's settings, from
# modprobe.d and the kernel's command line, and then SETTINGS, which so override
# them. In the C driver's place, its stand-ins are loaded too and pass those on.
#
# This also runs in an initramfs, which may have nothing but sh and modprobe.
set -f

if [ "${2-}" != --alone ]; then
	case $(/sbin/modprobe -C /dev/null --show-depends nvme 2>/dev/null) in
	*/rnvme.ko*)
		/usr/lib/rnvme/load-for-nvme.sh "$1" && [ -e /sys/module/rnvme ] || exit 1
		exec /sbin/modprobe nvme
		;;
	esac
fi

inherited=$(
	/sbin/modprobe --showconfig 2>/dev/null | while read -r command module settings; do
		case "$command $module" in
		"options nvme" | "options nvme_core") printf '%s ' "$settings" ;;
		# A comment comes before the many thousands of aliases.
		"# "*) break ;;
		esac
	done
)

# Without its configuration, modprobe does not come back here.
# shellcheck disable=SC2086 # Each setting is a word.
exec /sbin/modprobe -C /dev/null -- rnvme $inherited $1
