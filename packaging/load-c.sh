#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Loads the C driver after `rnvmectl replace`, when the names nvme and nvme_core
# lead to rnvme's stand-ins and the C modules are nvme-spare and nvme-core-spare.
# On a machine that uses Fabrics, only nvme has changed its name.
#
# A plain `modprobe nvme-spare` would ignore the options, softdeps and install
# commands that modprobe.d has for nvme, such as one that gives a drive to vfio-pci
# first. So this asks modprobe for its steps to load nvme, and runs them with the
# C modules in place of the stand-ins.
set -f
unset MODPROBE_OPTIONS

# The steps of the previous call, which must not run twice.
done_steps=

# usage: load_with_dependencies MODULE [OPTION OF MODPROBE]
#
# A step is "insmod FILE OPTIONS" or "install COMMAND". rnvme's own install
# commands are skipped, and a FILE in updates/rnvme is a stand-in.
load_with_dependencies() {
	steps=$(/sbin/modprobe --show-depends "$@")
	printf '%s\n' "$steps" | while read -r step first rest; do
		case $done_steps in *"$step $first $rest"*) continue ;; esac
		name=${first##*/}
		name=${name%%.ko*}
		# shellcheck disable=SC2086 # Each setting is a word.
		case "$step $first $rest" in
		"install "*/usr/lib/rnvme/load*) ;;
		"install "*) [ -n "${RNVME_INSTALLING-}" ] || RNVME_INSTALLING=$1 sh -c "$first $rest" ;;
		"insmod "*/updates/rnvme/*) /sbin/modprobe -C /dev/null -- "$name-spare" $rest ;;
		"insmod "*) /sbin/modprobe -C /dev/null -- "$name" $rest ;;
		esac
	done
	done_steps=$steps
}

if [ -n "${RNVME_INSTALLING-}" ]; then
	# An install command that this script started has run modprobe for its own module,
	# which has led back here. Load that module without running the command again.
	load_with_dependencies "$RNVME_INSTALLING" --ignore-install
else
	load_with_dependencies nvme_core
	[ ! -e /sys/module/nvme_core/initstate ] || load_with_dependencies nvme --use-blacklist
fi
[ -e /sys/module/nvme_core/initstate ]
