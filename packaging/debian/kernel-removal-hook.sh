#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Deletes what rnvme keeps for a kernel when that is removed. An upgrade keeps it.

case ${DEB_MAINT_PARAMS-} in
remove* | purge*) rm -rf "/var/cache/rnvme/${1:?}" "/var/cache/rnvme/$1.new" "/var/lib/rnvme/$1" ;;
esac
exit 0
