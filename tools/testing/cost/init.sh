# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
#
# The first process of User-Mode Linux. It runs script.sh, which may use these functions.

# Prints the folder of the PCI function of null controller $1.
function_of() {
	echo "/sys/bus/pci/devices/0000:00:0$1.0"
}

# Loads driver $1 with the remaining parameters. It takes only controllers that name it.
load() {
	if [ "$1" = nvme ]; then
		shift
		insmod nvme-core.ko
		insmod nvme.ko "$@"
	else
		shift
		insmod rnvme.ko beside=1 "$@"
	fi
}

# Prints the numbers in the name of null controller $1's disk, and turns off accounting and merging.
disk_of() {
	path=$(basename "$(function_of "$1")"/*nvme/nvme*/nvme*n1)
	disk=$(echo "$path" | sed 's/c[0-9]*n/n/')
	until [ -b "/dev/$disk" ] && [ -c "/dev/ng${disk#nvme}" ]; do sleep 0.01; done
	echo none >"/sys/block/$path/queue/scheduler"
	echo 2 >"/sys/block/$path/queue/nomerges"
	echo 0 | tee "/sys/block/$path/queue/iostats" >"/sys/block/$disk/queue/iostats"
	echo "${disk#nvme}"
}

export PATH=/usr/sbin:/usr/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs -o size=100% tmpfs /tmp
cd /mnt || exit
(
	set -eu
	# shellcheck source=/dev/null
	. ./script.sh
	touch 'done'
) >log 2>&1
systemctl poweroff --force --force
