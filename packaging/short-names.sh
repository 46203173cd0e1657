#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# `smartctl --scan` and smartd look only for /dev/nvme0 to /dev/nvme99. This links
# /dev/nvme99 to nvme1000, /dev/nvme98 to nvme1001 and so on, for 32 controllers.
#
# Those names belong to nvme-core, which counts up from 0. The links are removed
# while it has a number from 50 to 99, which is well before it needs one of them.
set -u

# Nobody else may be able to hold the lock, since udev waits for this script.
umask 077
exec 9>/run/rnvme-short-names.lock
flock 9

is_crowded=false
for controller in /sys/class/nvme/nvme[5-9][0-9]; do
	[ ! -e "$controller" ] || is_crowded=true
done

index=0
while [ $index -lt 32 ]; do
	name=nvme$((99 - index)) target=nvme$((1000 + index))
	if ! $is_crowded && [ -e /sys/class/rnvme/$target ]; then
		[ -L /dev/$name ] || ln -sf $target /dev/$name
	elif [ -L /dev/$name ] && [ "$(readlink /dev/$name)" = $target ]; then
		rm /dev/$name
		# If nvme-core was faster than udev, the link has kept it from making its node.
		if [ -e /sys/class/nvme/$name ] && [ ! -e /dev/$name ]; then
			IFS=: read -r major minor </sys/class/nvme/$name/dev &&
				mknod -m 600 /dev/$name c "$major" "$minor"
		fi
	fi
	index=$((index + 1))
done
