#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: load-for-nvme.sh SETTINGS
#
# Loads rnvme for its stand-ins, which modprobe loads next. If rnvme cannot have
# the C driver's place, this loads the C driver, and modprobe finds its work done.
set -f

is_beside=false
for setting in $1; do
	case $setting in
	beside | beside=[1yYtTeE]* | beside=[oO][nN]*) is_beside=true ;;
	beside=*) is_beside=false ;;
	esac
done

# In this order, since another modprobe may be loading rnvme and then the stand-in.
c_is_loaded() { [ -e /sys/module/nvme_core/initstate ] && [ ! -e /sys/module/rnvme ]; }

if $is_beside; then
	/usr/lib/rnvme/load.sh "$1" --alone
elif ! c_is_loaded; then
	# shellcheck disable=SC2086 # Each setting is a word.
	/sbin/modprobe -C /dev/null -- rnvme $1 as_nvme=1 && exit
fi
exec /usr/lib/rnvme/load-c.sh
