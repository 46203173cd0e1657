#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: link-modules.sh RELEASE [ROOT]
#
# Decides what the module names nvme and nvme_core lead to, and runs depmod.
#
# rnvme comes with two stand-in modules, which load rnvme in place of the C driver.
# They are installed as nvme-spare and nvme-core-spare, where nothing loads them.
# After `rnvmectl replace`, this script makes symlinks in updates/rnvme that swap
# the names: nvme and nvme-core are the stand-ins, and the C driver is the spare.
#
# On a machine that uses Fabrics, nvme-core keeps its name, and nvme leads to a third
# stand-in, which is installed as nvme-beside-spare.
set -eu

PATH=$PATH:/usr/sbin:/sbin
release=$1 root=${2-}
links=$root/lib/modules/$release/updates/rnvme
replacement=$root/etc/modprobe.d/rnvme-replaces-nvme.conf

run_depmod() {
	if [ -n "$root" ]; then
		depmod --basedir "$root" --config "$root/usr/lib/depmod.d" "$release"
	else
		depmod "$release"
	fi
}

module_file() { modinfo --basedir "${root:-/}" -k "$release" --field=filename "$1" 2>/dev/null; }

# usage: link NAME FILE
# The link keeps a suffix such as .xz, from which some programs tell the compression.
link() { ln -sr "$2" "$links/$1.ko${2##*.ko}"; }

umask 022
rm -rf "$links"
run_depmod
[ -e "$replacement" ] || exit 0

if grep -qx '# mode: fabrics' "$replacement"; then
	replaced=nvme names='nvme nvme-spare' suffix=beside-spare
else
	replaced='nvme nvme-core' names='nvme nvme-core nvme-spare nvme-core-spare' suffix=spare
fi

# This kernel keeps the C driver if it lacks rnvme, or has the C driver built in.
for name in rnvme nvme-core "nvme-$suffix" $names; do
	[ -f "$(module_file "$name")" ] || exit 0
done

# If anything below fails, go back to the C driver.
trap 'rm -rf "$links"; run_depmod' EXIT
mkdir -p "$links"
for name in $replaced; do
	link "$name-spare" "$(module_file "$name")"
	link "$name" "$(module_file "$name-$suffix")"
done
run_depmod
for name in $names; do
	case $(module_file "$name") in
	*/updates/rnvme/*) ;;
	*)
		echo "depmod.d prefers $(module_file "$name") to the link in $links." >&2
		exit 1
		;;
	esac
done
trap - EXIT
