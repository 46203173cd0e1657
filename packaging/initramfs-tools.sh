#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# The hook for initramfs-tools.

[ "${1-}" != prereqs ] || exit 0
# shellcheck source=/dev/null
. /usr/share/initramfs-tools/hook-functions

for script in load load-c load-for-nvme; do
	copy_file script "/usr/lib/rnvme/$script.sh"
done

# nvme brings rnvme, and the spare is the way back. Drives behind Intel's VMD need vmd.
if [ -e /etc/modprobe.d/rnvme-replaces-nvme.conf ]; then
	manual_add_modules nvme nvme_spare vmd
fi
