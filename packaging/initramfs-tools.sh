#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# A hook for initramfs-tools, which adds what the initramfs needs to load rnvme.

[ "${1-}" != prereqs ] || exit 0
# shellcheck source=/dev/null
. /usr/share/initramfs-tools/hook-functions

for script in load load-c load-for-nvme second-driver; do
	copy_file script "/usr/lib/rnvme/$script.sh"
done
copy_file rules /usr/lib/udev/rules.d/59-rnvme.rules

[ -e /etc/modprobe.d/rnvme-replaces-nvme.conf ] || exit 0

# nvme_spare is the C driver here, as a fallback. Drives behind Intel's VMD need vmd.
manual_add_modules nvme_spare vmd
if modinfo -k "${version:?}" rnvme >/dev/null 2>&1; then
	manual_add_modules nvme
else
	# rnvme.ko is missing, so remove the symlinks that make nvme lead to its stand-ins.
	# Newer initramfs-tools copies modules after the hooks, so make it do that first.
	! command -v apply_add_modules >/dev/null || apply_add_modules
	rm -rf "${DESTDIR:?}/lib/modules/$version/updates/rnvme"
fi
