#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: load-for-nvme.sh SETTINGS
#
# After `rnvmectl replace`, `modprobe nvme` runs this to load rnvme, on which the
# stand-in modules depend, and then loads the stand-ins. SETTINGS are rnvme's module
# parameters. If they include beside=1, or rnvme fails to load, this loads the C
# driver. modprobe then finds nvme loaded, and leaves the stand-ins out.
set -f

# Parse the parameter as the kernel parses a bool. The last setting counts.
is_beside=false
for setting in $1; do
	case $setting in
	beside | beside=[1yYtTeE]* | beside=[oO][nN]*) is_beside=true ;;
	beside=*) is_beside=false ;;
	esac
done

# usage: c_has MODULE
# A stand-in has the same name, but it is loaded after rnvme. Test in this order,
# since another modprobe may be loading the two at this moment.
c_has() { [ -e "/sys/module/$1/initstate" ] && [ ! -e /sys/module/rnvme ]; }

# On a machine that uses Fabrics, nvme_core is the C driver's own.
core_is_stand_in() {
	case $(/sbin/modprobe -C /dev/null --show-depends nvme_core) in
	*/rnvme.ko*) ;;
	*) return 1 ;;
	esac
}

if $is_beside; then
	/usr/lib/rnvme/load.sh "$1" --alone
elif ! core_is_stand_in; then
	c_has nvme || { /usr/lib/rnvme/load.sh "$1 as_nvme=1" --core && exit; }
elif ! c_has nvme_core; then
	# shellcheck disable=SC2086 # Each setting is a word.
	/sbin/modprobe -C /dev/null -- rnvme $1 as_nvme=1 && exit
fi
exec /usr/lib/rnvme/load-c.sh
