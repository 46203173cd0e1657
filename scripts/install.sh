#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: install.sh install|uninstall KDIR BUILD
#        install.sh install-shared
#
# Installs or removes the modules in BUILD, for the kernel that was built in KDIR,
# together with the files that all kernels share: rnvmectl, the configuration of
# modprobe, depmod and udev, and the initramfs hooks. install-shared installs only
# those files, for the Debian package. Every path is below $DESTDIR.
set -eu

PATH=$PATH:/usr/sbin:/sbin
action=$1 kdir=${2-} build=${3-}
root=${DESTDIR:+$(realpath -m "$DESTDIR")}
checkout=$(realpath "$(dirname "$0")/..")
libdir=$root/usr/lib/rnvme
# This file exists between `rnvmectl replace` and `rnvmectl restore`.
replacement=$root/etc/modprobe.d/rnvme-replaces-nvme.conf

die() {
	printf '%s\n' "$*" >&2
	exit 1
}

# Calls the function $1 with the mode, source and destination of each file outside $libdir.
for_each_system_file() {
	"$1" 644 rnvme.conf usr/lib/modprobe.d/rnvme.conf
	"$1" 644 depmod.conf usr/lib/depmod.d/rnvme.conf
	"$1" 644 59-rnvme.rules usr/lib/udev/rules.d/59-rnvme.rules
	"$1" 644 99-rnvme-short-names.rules usr/lib/udev/rules.d/99-rnvme-short-names.rules
	"$1" 755 initramfs-tools.sh usr/share/initramfs-tools/hooks/rnvme
	"$1" 755 dracut.sh usr/lib/dracut/modules.d/90rnvme/module-setup.sh
	"$1" 644 rnvmectl.8 usr/share/man/man8/rnvmectl.8
	"$1" 644 rnvmectl.bash usr/share/bash-completion/completions/rnvmectl
}

install_file() { install -D -m "$1" "$checkout/packaging/$2" "$root/$3"; }
remove_file() { rm -f "$root/$3"; }

check_module() {
	[ -f "$build/$1" ] || die "$build has no $1: run 'make modules' first."
	built_for=$(modinfo --field=vermagic "$build/$1")
	[ "${built_for%% *}" = "$release" ] ||
		die "$build/$1 is for Linux ${built_for%% *}: run 'make modules' with this KDIR."
}

# rnvme.conf keeps udev from loading rnvme under every kernel, even one that has it in its tree.
check_other_kernels() {
	for in_tree in "$root"/lib/modules/*/kernel/drivers/block/rnvme/rnvme.ko*; do
		[ ! -e "$in_tree" ] || die "$in_tree may be its kernel's only NVMe driver," \
			"and udev would no longer load it. Remove that kernel first."
	done
}

kernel_checks_signatures() {
	grep -qx CONFIG_MODULE_SIG=y "$kdir/include/config/auto.conf"
}

has_signing_key() (
	key=$(sed -n 's/^CONFIG_MODULE_SIG_KEY=//p' "$kdir/include/config/auto.conf")
	cd "$kdir" && { [ -f "$key" ] || [ "${key%%:*}" = pkcs11 ]; }
)

remove_modules() {
	for name in rnvme nvme-spare nvme-core-spare nvme-beside-spare; do
		rm -f "$modules/updates/$name".ko*
	done
}

install_modules() {
	# Kbuild signs modules only with CONFIG_MODULE_SIG_ALL, which this kernel may not have set.
	# Header packages set it, but lack the key.
	set -- CONFIG_MODULE_SIG_ALL=
	if kernel_checks_signatures && has_signing_key; then
		set -- CONFIG_MODULE_SIG_ALL=y
	fi
	# Let Kbuild sign and compress the modules, but in a temporary folder. It would install the
	# stand-ins as nvme.ko and nvme-core.ko, where they would override the C driver at once.
	stage=$(mktemp -d)
	trap 'rm -rf "$stage"' EXIT
	set -- -s -C "$kdir" "$@" MODLIB="$stage" INSTALL_MOD_DIR=. cmd_depmod=: modules_install
	make M="$checkout" MO="$build" "$@"
	make M="$checkout/drivers/stand_in" MO="$build/stand_in" "$@"
	make M="$checkout/drivers/stand_in/beside" MO="$build/stand_in/beside" "$@" \
		INSTALL_MOD_DIR=beside
	if kernel_checks_signatures && [ -z "$(modinfo --field=signer "$stage"/rnvme.ko*)" ]; then
		echo "rnvme is not signed, for want of the kernel's key. The kernel may refuse it." >&2
	fi

	remove_modules
	install -D -m 644 -t "$modules/updates" "$stage"/rnvme.ko*
	for file in "$stage"/nvme*.ko*; do
		name=${file##*/}
		install -m 644 "$file" "$modules/updates/${name%%.*}-spare.${name#*.}"
	done
	for file in "$stage"/beside/nvme.ko*; do
		install -m 644 "$file" "$modules/updates/nvme-beside-spare.ko${file##*.ko}"
	done
}

index_modules() {
	"$checkout/scripts/link-modules.sh" "$release" "$root"
}

install_shared() {
	for_each_system_file install_file
	cd "$checkout"
	rm -rf "$libdir"
	install -D -m 755 -t "$libdir" packaging/load*.sh packaging/second-driver.sh \
		packaging/short-names.sh
	install -m 644 -t "$libdir" packaging/rnvme-replaces-nvme.conf
	install -D -m 755 -t "$libdir/scripts" scripts/rnvmectl.sh scripts/link-modules.sh
	install -D -m 644 -t "$libdir/rust/kernel_ext/compat" rust/kernel_ext/compat/versions
	find tools/benchmark tools/check_drive tools/common tools/kbuild tools/rnvmectl \
		\( -name '*.py' -o -name '*.toml' \) -exec install -D -m 644 {} "$libdir/{}" \;
	mkdir -p "$root/usr/sbin"
	ln -sf ../lib/rnvme/scripts/rnvmectl.sh "$root/usr/sbin/rnvmectl"
}

uninstall() {
	[ ! -e "$replacement" ] || die "rnvme has the C driver's place: run 'rnvmectl restore' first."
	if [ -d "$modules" ]; then
		remove_modules
		index_modules
	fi
	# Keep the shared files while another kernel has rnvme.
	for other in "$root"/lib/modules/*/updates/rnvme.ko*; do
		[ ! -e "$other" ] || return 0
	done
	for_each_system_file remove_file
	rm -rf "$libdir" "$root/usr/sbin/rnvmectl" "$root/usr/lib/dracut/modules.d/90rnvme"
}

umask 022
if [ "$action" = install-shared ]; then
	install_shared
	exit
fi

for packaged in "$root"/usr/src/rnvme-*/dkms.conf; do
	[ ! -e "$packaged" ] || die "These files belong to the package rnvme-dkms: remove that first."
done

if [ "$action" = uninstall ] && [ -n "${KERNELRELEASE-}" ]; then
	release=$KERNELRELEASE
elif [ -f "$kdir/include/config/kernel.release" ]; then
	release=$(cat "$kdir/include/config/kernel.release")
else
	# If a kernel's headers are not installed, `make modules` has fetched them.
	release=${kdir#/lib/modules/}
	release=${release%/build}
	[ "$kdir" = "/lib/modules/$release/build" ] || die "$kdir is not a kernel build tree."
	kdir=$build/kdir
fi
modules=$root/lib/modules/$release
[ -n "$root" ] || [ "$(id -u)" -eq 0 ] || die "Run 'make $action' as root, or set DESTDIR."

if [ "$action" = uninstall ]; then
	uninstall
	exit
fi

for module in rnvme.ko stand_in/nvme.ko stand_in/nvme-core.ko stand_in/beside/nvme.ko; do
	check_module "$module"
done
check_other_kernels
# This comes first, because rnvme.conf must keep udev from loading the new module.
(install_shared)
install_modules
index_modules
if [ ! -e "$replacement" ]; then
	echo "rnvme is installed, and has no drive. See 'man rnvmectl' for how to give it one."
elif [ -z "$root" ]; then
	# Rebuild each initramfs, since it has its own copy of the module.
	/usr/sbin/rnvmectl replace
else
	echo "rnvme has the C driver's place. Run 'rnvmectl replace' there, to update the initramfs."
fi
