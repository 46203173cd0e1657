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

# The stand-in is also called nvme_core, but it is loaded after rnvme. Test in this
# order, since another modprobe may be loading the two at this moment.
c_is_loaded() { [ -e /sys/module/nvme_core/initstate ] && [ ! -e /sys/module/rnvme ]; }

if $is_beside; then
	/usr/lib/rnvme/load.sh "$1" --alone
elif ! c_is_loaded; then
	# shellcheck disable=SC2086 # Each setting is a word.
	/sbin/modprobe -C /dev/null -- rnvme $1 as_nvme=1 && exit
fi
exec /usr/lib/rnvme/load-c.sh
