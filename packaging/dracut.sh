#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The module for dracut.

install() {
	inst_multiple /usr/lib/rnvme/load.sh /usr/lib/rnvme/take-over.sh
	# An image for any host leaves /etc/modprobe.d out.
	inst_multiple -o /etc/modprobe.d/rnvme-replaces-nvme.conf
}

installkernel() {
	# The C driver is the way back, and drives behind Intel's VMD need that too.
	if [[ -e ${dracutsysrootdir-}/etc/modprobe.d/rnvme-replaces-nvme.conf ]]; then
		hostonly='' instmods rnvme nvme vmd
	fi
}
