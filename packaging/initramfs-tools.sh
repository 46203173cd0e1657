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

[ -e /etc/modprobe.d/rnvme-replaces-nvme.conf ] || exit 0

# The spare is the way back, and drives behind Intel's VMD need vmd.
manual_add_modules nvme_spare vmd
if modinfo -k "${version:?}" rnvme >/dev/null 2>&1; then
	manual_add_modules nvme
else
	# If rnvme.ko has been deleted, its stand-ins must not keep the C driver's names.
	# Newer versions would copy the links again after the hooks.
	! command -v apply_add_modules >/dev/null || apply_add_modules
	rm -rf "${DESTDIR:?}/lib/modules/$version/updates/rnvme"
fi
