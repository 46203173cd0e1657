#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The module for dracut.

install() {
	inst_multiple /usr/lib/rnvme/{load,load-c,load-for-nvme}.sh
	# An image for any host leaves /etc/modprobe.d out.
	inst_multiple -o /etc/modprobe.d/rnvme-replaces-nvme.conf
}

installkernel() {
	[[ -e ${dracutsysrootdir-}/etc/modprobe.d/rnvme-replaces-nvme.conf ]] || return 0

	# The spare is the way back, and drives behind Intel's VMD need vmd.
	hostonly='' instmods nvme nvme_spare vmd
	if ! modinfo --basedir "${dracutsysrootdir:-/}" -k "${kernel:?}" rnvme &>/dev/null; then
		# If rnvme.ko has been deleted, its stand-ins must not keep the C driver's names.
		rm -rf "${initdir:?}/lib/modules/$kernel/updates/rnvme"
	fi
}
