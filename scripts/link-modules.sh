#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: link-modules.sh RELEASE [ROOT]
#
# Decides which of a kernel's modules have the names nvme and nvme_core, and runs
# depmod. rnvme's stand-ins are installed as nvme-spare and nvme-core-spare.
# While rnvme replaces the C driver, links swap the names of the two pairs.
set -eu

PATH=$PATH:/usr/sbin:/sbin
release=$1 root=${2-}
links=$root/lib/modules/$release/updates/rnvme
names='nvme nvme-core nvme-spare nvme-core-spare'

index() {
	if [ -n "$root" ]; then
		depmod --basedir "$root" --config "$root/usr/lib/depmod.d" "$release"
	else
		depmod "$release"
	fi
}

file_of() { modinfo --basedir "${root:-/}" -k "$release" --field=filename "$1" 2>/dev/null; }

# A link has the suffix of its file, by which some programs decompress it.
link() { ln -sr "$2" "$links/$1.ko${2##*.ko}"; }

umask 022
rm -rf "$links"
index
[ -e "$root/etc/modprobe.d/rnvme-replaces-nvme.conf" ] || exit 0

# This kernel keeps the C driver if it lacks rnvme, or has the C driver built in.
for name in rnvme $names; do
	[ -f "$(file_of "$name")" ] || exit 0
done

trap 'rm -rf "$links"; index' EXIT
mkdir -p "$links"
for name in nvme nvme-core; do
	link "$name-spare" "$(file_of "$name")"
	link "$name" "$(file_of "$name-spare")"
done
index
for name in $names; do
	case $(file_of "$name") in
	*/updates/rnvme/*) ;;
	*)
		echo "depmod.d prefers $(file_of "$name") to the link in $links." >&2
		exit 1
		;;
	esac
done
trap - EXIT
