#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# A dracut module, which adds what the initramfs needs to load rnvme.

install() {
	inst_multiple /usr/lib/rnvme/{load,load-c,load-for-nvme,second-driver}.sh
	inst_rules 59-rnvme.rules
	# A generic image, unlike a host-only one, does not get /etc/modprobe.d by itself.
	inst_multiple -o /etc/modprobe.d/rnvme-replaces-nvme.conf
}

installkernel() {
	[[ -e ${dracutsysrootdir-}/etc/modprobe.d/rnvme-replaces-nvme.conf ]] || return 0

	# nvme_spare is the C driver here, as a fallback. Drives behind Intel's VMD need vmd.
	hostonly='' instmods nvme nvme_spare vmd
	if ! modinfo --basedir "${dracutsysrootdir:-/}" -k "${kernel:?}" rnvme &>/dev/null; then
		# rnvme.ko is missing, so remove the symlinks that make nvme lead to its stand-ins.
		rm -rf "${initdir:?}/lib/modules/$kernel/updates/rnvme"
	fi
}
