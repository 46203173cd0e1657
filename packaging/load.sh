#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: load.sh SETTINGS [--alone | --core]
#
# `modprobe rnvme` runs this, with rnvme's own module parameters as SETTINGS.
#
# Normally it loads rnvme with the parameters that modprobe.d and the kernel's
# command line have for nvme and nvme_core, followed by SETTINGS, which override
# them. After `rnvmectl replace`, it loads rnvme and then its stand-in modules,
# which pass those parameters on. --alone always takes the first way. So does
# --core, which leaves out the parameters of nvme.
#
# This also runs in an initramfs, which may have nothing but sh and modprobe.
set -f

# If nvme depends on rnvme.ko, it is the stand-in.
way=${2-}
if [ -z "$way" ]; then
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
		"options nvme") [ "$way" = --core ] || printf '%s ' "$settings" ;;
		"options nvme_core") printf '%s ' "$settings" ;;
		# The options end at the first comment. Thousands of aliases follow it.
		"# "*) break ;;
		esac
	done
)

# -C /dev/null hides the install command that would run this script again.
# shellcheck disable=SC2086 # Each setting is a word.
exec /sbin/modprobe -C /dev/null -- rnvme $inherited $1
