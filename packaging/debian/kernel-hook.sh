#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Builds rnvme when a kernel or its headers are installed. The name makes this run
# before the hooks that make the initramfs. It never fails, since they would then
# not run, and the kernel could not boot even with the C driver.

if [ -x /usr/sbin/rnvmectl ] && [ -d "/lib/modules/$1/kernel" ]; then
	/usr/sbin/rnvmectl build -- "$1" >&2 </dev/null
fi
exit 0
