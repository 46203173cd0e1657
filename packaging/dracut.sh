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
	# nvme brings rnvme, and the spare is the way back. Drives behind Intel's VMD need vmd.
	if [[ -e ${dracutsysrootdir-}/etc/modprobe.d/rnvme-replaces-nvme.conf ]]; then
		hostonly='' instmods nvme nvme_spare vmd
	fi
}
