#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Gives a guest what blktests and xfstests expect of a machine. The suite is on its third disk.
set -eu
suite=$1 results=$2 driver=$3

mount --mkdir -t tmpfs tmpfs /run/suite
mkdir -p "$suite" "$results" /run/suite/lower /run/suite/upper /run/suite/work /dev/shm /dev/pts
mount -r -t erofs /dev/*dc /run/suite/lower
mount -t overlay -o lowerdir=/run/suite/lower,upperdir=/run/suite/upper,workdir=/run/suite/work \
	overlay "$suite"
mount -t tmpfs tmpfs /dev/shm
mount -t devpts devpts /dev/pts
mount -t configfs configfs /sys/kernel/config
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
echo '127.0.0.1 localhost lab' >/etc/hosts

# Debian 13 renamed this library for the sake of 32-bit machines. Older builds use the old name.
ln -s libaio.so.1t64 /usr/lib/x86_64-linux-gnu/libaio.so.1

# Otherwise udev probes a disk again after each of the suite's many writers.
echo 'OPTIONS:="nowatch"' >/etc/udev/rules.d/99-suite.rules

id=2000
for user in fsgqa fsgqa2 123456-fsgqa; do
	id=$((id + 1))
	echo "$user:x:$id:$id::/home/$user:/bin/bash" >>/etc/passwd
	echo "$user:*:1:0:99999:7:::" >>/etc/shadow
	echo "$user:x:$id:" >>/etc/group
	install -d -o "$id" -g "$id" "/home/$user"
done

# Some tests load the C driver by name. This is how a user would give them rnvme.
if [ "$driver" = rnvme ]; then
	echo 'alias nvme rnvme' >/etc/modprobe.d/suite.conf
fi
