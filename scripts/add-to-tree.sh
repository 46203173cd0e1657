#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: add-to-tree.sh KSRC
#
# Copies rnvme to drivers/block/rnvme in a Linux source tree, and adds it to the
# Kconfig and Makefile of drivers/block. A file that is already up to date is not
# touched, so running this again causes no rebuild.
set -eu

tree=$1
checkout=$(realpath "$(dirname "$0")/..")
versions=$checkout/rust/kernel_ext/compat/versions
wanted=$(paste -sd/ "$versions" | sed 's,/, or ,g')
block=$tree/drivers/block
target=$block/rnvme

die() {
	printf '%s\n' "$*" >&2
	exit 1
}

# Prints the module's source files, relative to the checkout.
sources() (
	cd "$checkout"
	printf '%s\n' Kbuild Kconfig rust/kernel_ext/compat/Makefile
	find drivers/block/rnvme rust \( -name target -o -name tests \) -prune -o \
		\( -name '*.rs' -o -name '*.[ch]' \) -print
)

if [ -z "$tree" ] || [ ! -f "$block/Kconfig" ] || [ ! -f "$tree/Makefile" ]; then
	die "Set KSRC to a source tree of Linux $wanted."
fi
version=$(sed -n 's/^\(VERSION\|PATCHLEVEL\) = //p' "$tree/Makefile" | paste -sd.)
grep -qxF -- "$version" "$versions" || die "$tree is Linux $version, and rnvme is written for $wanted."
grep -q '^endif # BLK_DEV$' "$block/Kconfig" || die "$block/Kconfig has no place for rnvme."

copied=$(sources | while read -r source; do
	copy=$(printf %s "$source" | sed 's,^drivers/block/rnvme/,driver/,')
	cmp -s "$checkout/$source" "$target/$copy" || install -D -m 644 "$checkout/$source" "$target/$copy"
	printf './%s\n' "$copy"
done)

# Delete the source files that only an earlier version had. Keep generated ones.
(
	cd "$target"
	find . \( -name '*.rs' -o -name '*.[ch]' \) ! -name '*_generated.rs' ! -name '*.mod.c' |
		grep -vxF "$copied" | xargs -r -d '\n' rm
)

entry='source "drivers/block/rnvme/Kconfig"'
grep -qxF "$entry" "$block/Kconfig" || sed -i "s,^endif # BLK_DEV\$,$entry\n\n&," "$block/Kconfig"

# shellcheck disable=SC2016 # make expands it, not the shell.
entry='obj-$(CONFIG_BLK_DEV_RNVME) += rnvme/'
grep -qxF "$entry" "$block/Makefile" || printf '%s\n' "$entry" >>"$block/Makefile"

printf '%s has rnvme. Turn BLK_DEV_NVME off, and set BLK_DEV_RNVME under "Block devices".\n' "$tree"
