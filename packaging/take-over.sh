#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Loads rnvme in place of the C driver. It fails if that is still needed.

# Once the C driver has the names, rnvme would only complain.
[ ! -e /sys/module/nvme_core/initstate ] || exit 1
# initramfs-tools has -b there, by which the blacklist that is meant for udev would count.
unset MODPROBE_OPTIONS
/sbin/modprobe --quiet rnvme || exit 1
read -r beside </sys/module/rnvme/parameters/beside
[ "$beside" = N ]
