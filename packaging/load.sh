#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Loads rnvme with the C driver's settings, from modprobe.d and the kernel's
# command line, and then with those in $1, which so override them.
#
# This also runs in an initramfs, which may have nothing but sh and modprobe.
set -f

inherited=$(
	/sbin/modprobe --showconfig 2>/dev/null | while read -r command module settings; do
		case "$command $module" in
		"options nvme" | "options nvme_core") printf '%s ' "$settings" ;;
		# A comment comes before the many thousands of aliases.
		"# "*) break ;;
		esac
	done
)

# shellcheck disable=SC2086 # Each setting is a word.
exec /sbin/modprobe --ignore-install -- rnvme $inherited $1
