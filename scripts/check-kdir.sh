#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: check-kdir.sh KDIR
#
# Fails with a one-line reason if rnvme cannot be built against this kernel build
# tree. Kbuild's own errors for these cases are long and misleading.

kdir=$1
wanted=7.3

die() {
	printf '%s\n' "$*" >&2
	exit 1
}

if [ ! -f "$kdir/include/config/kernel.release" ] || [ ! -f "$kdir/include/config/auto.conf" ]; then
	die "$kdir is not a kernel build tree: set KDIR to the folder in which Linux $wanted was built."
fi

release=$(cat "$kdir/include/config/kernel.release")
case $release in
"$wanted".*) ;;
*) die "$kdir is Linux $release: set KDIR to a build of Linux $wanted, the version rnvme is written for." ;;
esac

for option in RUST MODULES BLOCK PCI; do
	grep -qx "CONFIG_$option=y" "$kdir/include/config/auto.conf" ||
		die "$kdir was built without CONFIG_$option: turn it on and build the kernel again."
done

if [ ! -f "$kdir/rust/libkernel.rmeta" ]; then
	die "$kdir lacks rust/*.rmeta, as header packages do: set KDIR to the tree in which the kernel was built."
fi

if [ ! -f "$kdir/Module.symvers" ]; then
	die "$kdir lacks Module.symvers: finish building that kernel and its modules first."
fi
