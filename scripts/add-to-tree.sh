#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: add-to-tree.sh KSRC
#
# Makes drivers/block/rnvme of a Linux source tree a copy of this version, and
# hooks it in. Files that are already right are not touched, so nothing rebuilds.
set -eu

tree=$1
wanted=7.3
checkout=$(realpath "$(dirname "$0")/..")
block=$tree/drivers/block
home=$block/rnvme

refuse() {
	printf '%s\n' "$*" >&2
	exit 1
}

# Prints the files of the module, as paths in the checkout.
sources() (
	cd "$checkout"
	printf '%s\n' Kbuild Kconfig
	find drivers/block/rnvme rust \( -name target -o -name tests \) -prune -o \
		\( -name '*.rs' -o -name '*.[ch]' \) -print
)

if [ -z "$tree" ] || [ ! -f "$block/Kconfig" ] || [ ! -f "$tree/Makefile" ]; then
	refuse "Set KSRC to a source tree of Linux $wanted."
fi
version=$(sed -n 's/^\(VERSION\|PATCHLEVEL\) = //p' "$tree/Makefile" | paste -sd.)
[ "$version" = "$wanted" ] || refuse "$tree is Linux $version, and rnvme is written for $wanted."
grep -q '^endif # BLK_DEV$' "$block/Kconfig" || refuse "$block/Kconfig has no place for rnvme."

copied=$(sources | while read -r source; do
	copy=$(printf %s "$source" | sed 's,^drivers/block/rnvme/,driver/,')
	cmp -s "$checkout/$source" "$home/$copy" || install -D -m 644 "$checkout/$source" "$home/$copy"
	printf './%s\n' "$copy"
done)

# Sources of an earlier version. The others there are what a build made.
(
	cd "$home"
	find . \( -name '*.rs' -o -name '*.[ch]' \) ! -name '*_generated.rs' ! -name '*.mod.c' |
		grep -vxF "$copied" | xargs -r -d '\n' rm
)

entry='source "drivers/block/rnvme/Kconfig"'
grep -qxF "$entry" "$block/Kconfig" || sed -i "s,^endif # BLK_DEV\$,$entry\n\n&," "$block/Kconfig"

# shellcheck disable=SC2016 # It is for make.
entry='obj-$(CONFIG_BLK_DEV_RNVME) += rnvme/'
grep -qxF "$entry" "$block/Makefile" || printf '%s\n' "$entry" >>"$block/Makefile"

printf '%s has rnvme. Turn BLK_DEV_NVME off, and set BLK_DEV_RNVME under "Block devices".\n' "$tree"
