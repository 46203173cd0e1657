#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# The hook for initramfs-tools.

[ "${1-}" != prereqs ] || exit 0
# shellcheck source=/dev/null
. /usr/share/initramfs-tools/hook-functions

for script in load take-over; do
	copy_file script "/usr/lib/rnvme/$script.sh"
done

# The C driver is the way back, and drives behind Intel's VMD need that too.
if [ -e /etc/modprobe.d/rnvme-replaces-nvme.conf ]; then
	manual_add_modules rnvme nvme vmd
fi
