#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: check-toolchain.sh KDIR
#
# Fails with a one-line reason if the tools in the PATH cannot build a module for
# this kernel build tree. DKMS uses it, since DKMS builds only with those tools.

kdir=$1
config=$kdir/include/config/auto.conf

die() {
	printf '%s\n' "$*" >&2
	exit 1
}

# Rust's metadata can be read only by the compiler that wrote it.
wanted=$(sed -n 's/^CONFIG_RUSTC_VERSION_TEXT=//p' "$config")
[ "$(rustc --version 2>/dev/null)" = "$wanted" ] ||
	die "$kdir was built with $wanted, which is not the rustc in the PATH."

tools='bindgen gcc'
if grep -qx CONFIG_CC_IS_CLANG=y "$config"; then
	tools='bindgen clang ld.lld llvm-link llvm-nm llvm-objcopy llvm-strip'
fi
for tool in $tools; do
	command -v "$tool" >/dev/null || die "$kdir needs $tool, which is not in the PATH."
done
