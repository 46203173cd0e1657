#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: second-driver.sh check|remove NAME
#
# NAME is a controller or a subsystem of the C driver. `check` succeeds if rnvme
# serves the same subsystem. In that case `remove` disconnects the controller, or
# unbinds it if it is on PCI.
#
# udev also runs this in an initramfs, which may have nothing but sh.
action=$1 name=$2

# Prints a subsystem's NQN, which can have several lines, and a final mark.
nqn_of() {
	while IFS= read -r line; do printf '%s\n' "$line"; done <"$1/subsysnqn" && echo .
}

is_served_by_rnvme() {
	# Unlike /sys/class/nvme-subsystem, this directory lists none of rnvme's.
	for theirs in /sys/devices/virtual/nvme-subsystem/*; do
		[ "${theirs##*/}" = "$name" ] || [ -e "$theirs/$name" ] || continue
		nqn=$(nqn_of "$theirs") || continue
		# All discovery subsystems share this NQN.
		[ "${nqn%??}" != nqn.2014-08.org.nvmexpress.discovery ] || continue
		for ours in /sys/class/rnvme-subsystem/*; do
			[ -e "$ours" ] && [ "$(nqn_of "$ours")" = "$nqn" ] && return 0
		done
	done
	return 1
}

if [ "$action" = check ]; then
	is_served_by_rnvme
	exit
fi
is_served_by_rnvme || exit 0

# A controller cannot be deleted while it first connects. Another event follows that.
controller=/sys/class/nvme/$name
if [ -e "$controller/delete_controller" ]; then
	echo 1 >"$controller/delete_controller" || exit 0
else
	read -r address <"$controller/address" || exit 0
	echo "$address" >"$controller/device/driver/unbind" || exit 0
fi
echo "<3>rnvme: removed the C driver's $name, because rnvme already serves its subsystem" >/dev/kmsg
