#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# A guest's first process. The shared root is on /, and the guest's own image with
# its agent and modules is on /mnt. Both are read-only, so this joins them in an
# overlay whose writable layer is in memory, and then runs itself again there.
set -eu
export PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8

if [ $# -eq 0 ]; then
	mount -t tmpfs tmpfs /run
	mkdir /run/upper /run/work /run/root
	mount -t overlay -o lowerdir=/mnt:/,upperdir=/run/upper,workdir=/run/work overlay /run/root
	cd /run/root
	pivot_root . media
	exec /opt/lab/init.sh joined
fi

mount --all --fstab /opt/lab/fstab
[ ! -d /sys/kernel/debug ] || mount -t debugfs debugfs /sys/kernel/debug
[ ! -d /sys/kernel/tracing ] || mount -t tracefs tracefs /sys/kernel/tracing
ln -s /proc/self/fd /dev/fd
echo lab >/proc/sys/kernel/hostname
cd /root

# The kernel passes on, in the environment, the parameters it does not know.
if [ -n "${lab_shell-}" ]; then
	modprobe "$lab_shell" || true
	setsid --ctty --wait bash --login <>"/dev/$(cat /sys/class/tty/console/active)" >&0 2>&0 || true
else
	python3 -I -S /opt/lab/agent.pyc || true
fi
echo o >/proc/sysrq-trigger
# The root disk goes before the power does, so no program can be started to wait.
while :; do :; done
